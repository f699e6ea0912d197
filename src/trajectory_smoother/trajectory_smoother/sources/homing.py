"""Homing as a command source: one slow, straight line in joint space."""

import math

import numpy as np

from policy_core.chunk import Chunk
from policy_core.robot.schema import RobotConfig
from policy_core.robot.topics import HOME_SERVICE
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.status import Condition, StatusCode
from trajectory_smoother.sources.interface import NamedChunk

_LIMIT_FRACTION = 0.25
_SETTLING_TIME = 0.5
_UNIT_PEAKS = [1.875, 5.774, 60]
"""The peak velocity, acceleration and jerk of a minimum-jerk move of 1 rad in 1 s."""


class HomingSource:
    """It has control in the state `homing`, and never requests it from an armed robot."""

    priority = 0
    topic = HOME_SERVICE

    def __init__(self, robot: RobotConfig, joints: JointTracker, is_simulated: bool) -> None:
        self._robot = robot
        self._joints = joints
        self._home = np.array(robot.get_home_positions(is_simulated), float)
        self.group_names = [name for name, columns in robot.columns.items() if np.isfinite(self._home[columns]).any()]
        """The groups that have a joint with a home. The others receive no commands."""

    def is_requesting_control(self, now: int) -> bool:
        return False

    def get_conditions(self, now: int) -> list[Condition]:
        if self.group_names:
            return []
        message = "no joint in the robot file has a home"
        if any(home is not None for home in self._robot.get_home_positions(is_simulated=True)):
            message += "; sim_home is for the simulated task only"
        return [Condition(StatusCode.HOME_UNDEFINED, self._robot.name, message)]

    def poll_chunk(self, now: int) -> NamedChunk:
        """The whole minimum-jerk move from the measured positions. A joint without a home does not move."""
        robot = self._robot
        start = self._joints.get_positions(now)
        displacement = np.nan_to_num(self._home - start)
        joints = [joint for group in robot.groups.values() for joint in group.joints.values()]
        limits = _LIMIT_FRACTION * np.array([(joint.velocity, joint.acceleration, joint.jerk) for joint in joints])
        peaks = np.outer(np.abs(displacement), _UNIT_PEAKS)
        duration = max(((peaks / limits) ** (1 / np.arange(1, 4))).max(), 1) / robot.smoother.speed
        times = np.arange(math.ceil((duration + _SETTLING_TIME) * robot.fps)) / robot.fps
        phase = np.minimum(times / duration, 1)
        positions = start + np.outer(phase**3 * (10 - 15 * phase + 6 * phase**2), displacement)
        return NamedChunk(robot.joint_names, Chunk(now, times, positions))
