"""The command source that holds the armed robot until an operator takes control."""

from collections.abc import Callable

import numpy as np

from policy_core.chunk import Chunk
from policy_core.robot.schema import RobotConfig
from policy_core.robot.topics import WAITING_SOURCE
from policy_core.status import Condition
from trajectory_smoother.sources.interface import NamedChunk


class HoldSource:
    """It has control when no source requests it."""

    priority = 0
    topic = WAITING_SOURCE

    def __init__(self, robot: RobotConfig, get_commanded: Callable[[int], np.ndarray]) -> None:
        self._robot = robot
        self._get_commanded = get_commanded

    def is_requesting_control(self, now: int) -> bool:
        return False

    def get_conditions(self, now: int) -> list[Condition]:
        return []

    def poll_chunk(self, now: int) -> NamedChunk:
        times = np.array([0, self._robot.timeouts.chunk])
        return NamedChunk(self._robot.joint_names, Chunk(now, times, np.array([self._get_commanded(now)] * 2)))
