"""A task that needs force or depth: press a probe on a sprung plate, which the color cameras do not show."""

import numpy as np

from policy_core.robot.loader import load_robot
from policy_core.robot.schema import RobotConfig
from robot_sim.simulation import scene
from robot_sim.simulation.cameras import DEPTH_CAMERA, DEPTH_ONLY_GROUP
from robot_sim.simulation.kinematics import ToolFrame
from robot_sim.simulation.physics import mujoco
from robot_sim.tasks.builtin import BuiltinTask

FORCE_RANGE = 10.0, 30.0
"""Newtons."""
_STIFFNESS = 800.0
_HEIGHT_RANGE = 0.05, 0.15
"""Of the plate's top, at rest. It is four times the travel within `FORCE_RANGE`."""
_PROBE_TIP = np.array([0.0, 0.0, 0.22])
_PROBE_RADIUS = 0.01
_ELBOW_UP = np.array([0.0, -0.3, -0.8, 0.0, -0.5, 0.0])
_SPEED = 0.045
_ACCELERATION = 0.3


class PressTask(BuiltinTask):
    """The plate's height is the last element of `qpos`."""

    robot_name = "farm_uf850"
    cameras = ("base", "wrist")
    objects = ("plate",)
    workspace_center = np.array([0.45, 0.0, 0.0])
    time_limit = 8.0
    hold_time = 2.0
    sensor_types = ("wrench", "depth_grid")

    @classmethod
    def supports_robot(cls, robot: RobotConfig) -> bool:
        return set(robot.cameras) <= set(cls.cameras) and robot.joint_names == load_robot(cls.robot_name).joint_names

    def __init__(self) -> None:
        spec = scene.create_scene(self.robot_name, floor_height=-0.4)
        world = spec.worldbody
        world.add_geom(type=scene.BOX, size=(0.55, 0.7, 0.2), pos=(0.35, 0, -0.3), rgba=(0.8, 0.74, 0.62, 1), contype=0)
        hand = spec.body("link_6")
        probe_ends = 0, 0, 0.1, *(_PROBE_TIP - (0, 0, _PROBE_RADIUS))
        hand.add_geom(type=scene.CAPSULE, fromto=probe_ends, size=(_PROBE_RADIUS, 0, 0), contype=0)
        plate = world.add_body(name="plate", pos=self.workspace_center, gravcomp=1)
        plate.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(0, 0, 1), stiffness=_STIFFNESS, damping=40)
        plate.add_geom(type=scene.BOX, size=(0.2, 0.2, 0.01), pos=(0, 0, -0.01), group=DEPTH_ONLY_GROUP)
        scene.add_camera(world, "base", (1.05, 0, 0.55), (0.45, 0, 0.1), 42)
        scene.add_camera(hand, "wrist", (0.1, 0, 0.05), (0.02, 0, 0.21), 70, up=(1, 0, 0))
        scene.add_camera(world, DEPTH_CAMERA, (0.8, -0.35, 0.65), (0.45, 0, 0.1), 45)
        scene.add_camera(world, "overview", (1.5, -1.0, 0.8), (0.3, 0, 0.3), 38)
        self.model = spec.compile()
        self._probe = ToolFrame(self.model, "link_6", _PROBE_TIP)

    def sample_initial_state(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._tip_position = (0.45, 0, 0.185) + rng.uniform(-1, 1, 3) * (0.04, 0.04, 0.015)
        self.model.qpos_spring[-1] = plate_height = rng.uniform(*_HEIGHT_RANGE)
        self.initial_qpos = np.concatenate([self._solve_ik(self._tip_position, _ELBOW_UP), np.zeros(4), [plate_height]])

    def compute_wrench(self, qpos: np.ndarray, initial_qpos: np.ndarray) -> np.ndarray:
        return np.array([0, 0, _STIFFNESS * (qpos[-1] - initial_qpos[-1]), 0, 0, 0])

    def is_success(self, data: mujoco.MjData) -> bool:
        return bool(FORCE_RANGE[0] <= -self.compute_wrench(data.qpos, self.initial_qpos)[2] <= FORCE_RANGE[1])

    def plan_demonstration(self, fps: int) -> np.ndarray:
        """The expert descends at a constant speed, and slows down in proportion to the force."""
        travel = np.mean(FORCE_RANGE) / _STIFFNESS
        goal_height = self.initial_qpos[-1] - travel
        position = self._tip_position.copy()
        arm_positions = self.initial_qpos
        targets = []
        for frame in range(round(self.time_limit * fps)):
            position[2] -= min(_SPEED, _ACCELERATION * frame / fps, _SPEED * (position[2] - goal_height) / travel) / fps
            arm_positions = self._solve_ik(position, arm_positions)
            targets.append([*arm_positions, 0.0])
        return np.array(targets)

    def _solve_ik(self, position: np.ndarray, initial_guess: np.ndarray) -> np.ndarray:
        return self._probe.solve_ik(position, (0, 0, np.pi), "zyx", initial_guess)
