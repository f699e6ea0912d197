"""The scene, success criterion and expert of a task that MuJoCo simulates."""

from abc import ABC, abstractmethod

import numpy as np

from robot_sim.simulation.physics import mujoco


class MujocoTask(ABC):
    """In `model`, joint and actuator i are the robot's joint i, and the first six are the arm."""

    model: mujoco.MjModel
    cameras: tuple[str, ...]
    objects: tuple[str, ...]
    """The bodies that are manipulated or observed."""
    workspace_center: np.ndarray
    """(3,) meters: the center of the surface under `objects`."""
    time_limit = 12.0
    """Seconds."""
    hold_time: float
    """Seconds for which `is_success` must hold."""
    is_kinesthetic = False
    """If True, recordings have no commands."""
    sensor_types: tuple[str, ...] = ()
    """Those of the robot file's `sensors` that it simulates."""
    initial_qpos: np.ndarray
    """(nq,) set by `sample_initial_state`."""
    goal_qpos: np.ndarray | None = None
    """(nq,) the state whose first camera image is the goal image, if the task has one."""

    @abstractmethod
    def sample_initial_state(self, seed: int) -> None: ...

    @abstractmethod
    def is_success(self, data: mujoco.MjData) -> bool:
        """Decided from the physical state alone."""

    @abstractmethod
    def plan_demonstration(self, fps: int) -> np.ndarray:
        """(steps, joints) the expert's targets, in the model's units, from `initial_qpos`."""

    def compute_wrench(self, qpos: np.ndarray, initial_qpos: np.ndarray) -> np.ndarray:
        """(6,) the force and the torque at the tool, if `sensor_types` has `wrench`."""
        raise NotImplementedError

    def compute_metrics(self, qpos_history: np.ndarray, fps: int) -> dict[str, float]:
        """`qpos_history` is one episode's (samples, nq) at `fps`."""
        return {}
