"""The simulated robot and its task, behind the controllers that the real robot has."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from policy_core.commands.setpoints import Setpoints
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import to_nanoseconds
from robot_sim.simulation import scene
from robot_sim.simulation.controller import ControllerOutput, TrajectoryController
from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.task import MujocoTask

CONTROL_PERIOD = to_nanoseconds(0.01)
"""The controllers' period, which spans several physics steps."""
_GRIPPER_SPEED = 2.4
"""Ranges per second, towards a goal."""


class Simulation:
    def __init__(
        self, robot: RobotConfig, task: MujocoTask, external_outputs: Mapping[str, ControllerOutput] | None = None
    ) -> None:
        """A group in `external_outputs` follows that output instead of a simulated controller."""
        self.robot = robot
        self.task = task
        self.model = task.model
        self.data = mujoco.MjData(self.model)
        self.scale = robot.scales
        self._external_outputs = external_outputs or {}
        self.reset(0)

    def reset(self, seed: int) -> None:
        self.task.sample_initial_state(seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:] = self.task.initial_qpos
        mujoco.mj_forward(self.model, self.data)
        self._controllers = {
            name: TrajectoryController(list(group.joints), self.joint_positions[self.robot.columns[name]])
            for name, group in self.robot.groups.items()
        }
        self.has_succeeded = False
        self._success_duration = 0

    @property
    def joint_positions(self) -> np.ndarray:
        """(joints,) in the robot file's units."""
        return self.data.qpos[: self.model.nu] / self.scale

    def get_driver_positions(self, group_name: str) -> np.ndarray:
        """The group's positions, in the units of its state topic."""
        return self.joint_positions[self.robot.columns[group_name]] / self.robot.groups[group_name].state.factor

    def send_command(self, group_name: str, setpoints: Setpoints, now: int) -> None:
        """`setpoints` are in the driver's units. Raises `UnderstudyError` if the real driver would reject them."""
        group = self.robot.groups[group_name]
        controller = self._controllers[group_name]
        command = group.command
        setpoints = replace(
            setpoints,
            positions=setpoints.positions * command.factor,
            velocities=None if setpoints.velocities is None else setpoints.velocities * command.factor,
        )
        if command.interface.is_positional and len(setpoints.names) == len(group.joints):
            setpoints = replace(setpoints, names=list(group.joints))
        if not command.is_trajectory:
            duration = 1 / self.robot.smoother.rate
            if command.is_action:
                distance = np.abs(setpoints.positions - controller.sample_at(now)[0]).sum()
                duration += float(distance / np.ptp(group.get_limits("position"))) / _GRIPPER_SPEED
            setpoints = replace(setpoints, stamp=0, times=np.array([duration]))
        controller.set_trajectory(setpoints, now)

    def step(self, now: int) -> None:
        """Advance from `now` by `CONTROL_PERIOD`."""
        sources = [self._external_outputs.get(name, controller) for name, controller in self._controllers.items()]
        positions, velocities = np.hstack([source.sample_at(now + CONTROL_PERIOD // 2) for source in sources])
        positions[: scene.ARM_JOINT_COUNT] += scene.ARM_SERVO_LAG * velocities[: scene.ARM_JOINT_COUNT]
        self.data.ctrl[:] = positions * self.scale
        mujoco.mj_step(self.model, self.data, CONTROL_PERIOD // to_nanoseconds(scene.TIME_STEP))
        self._success_duration = self._success_duration + CONTROL_PERIOD if self.task.is_success(self.data) else 0
        self.has_succeeded |= self._success_duration >= to_nanoseconds(self.task.hold_time)
