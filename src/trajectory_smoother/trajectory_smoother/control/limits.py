"""One joint group's limits, as arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policy_core.robot.schema import JointGroupConfig

_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Limits:
    """Every field is (joints,), in the robot file's units."""

    lower: np.ndarray
    upper: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray
    jerk: np.ndarray

    @classmethod
    def from_group(cls, group: JointGroupConfig, start_positions: np.ndarray) -> Self:
        """The range is widened to `start_positions`, so that a joint that starts just outside it may stay there."""
        lower, upper = group.get_limits("position").T
        return cls(
            lower=np.minimum(lower, start_positions),
            upper=np.maximum(upper, start_positions),
            velocity=group.get_limits("velocity"),
            acceleration=group.get_limits("acceleration"),
            jerk=group.get_limits("jerk"),
        )

    @property
    def stopping_time(self) -> np.ndarray:
        """(joints,) seconds from the velocity limit to rest."""
        return self.velocity / self.acceleration + self.acceleration / self.jerk

    def is_in_range(self, positions: np.ndarray) -> np.ndarray:
        """(joints,) whether every row of `positions`, (rows, joints), is within the position limits."""
        is_above_lower = positions >= self.lower - _ROUNDING_TOLERANCE
        return (is_above_lower & (positions <= self.upper + _ROUNDING_TOLERANCE)).all(axis=0)
