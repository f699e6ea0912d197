"""A command to a joint group's driver, independent of its message type."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Setpoints:
    """In the driver's units. A driver that takes only positions gets one point, at time 0."""

    names: Sequence[str]
    stamp: int
    """The origin of `times`, in nanoseconds. 0 means on arrival."""
    times: np.ndarray
    """(points,) seconds."""
    positions: np.ndarray
    """(points, joints); (points, 0) if a point lacks a position."""
    velocities: np.ndarray | None = None
    """(points, joints)"""

    @classmethod
    def from_positions(cls, names: Sequence[str], stamp: int, positions: Sequence[float] | np.ndarray) -> "Setpoints":
        """One point at time 0, from (joints,) `positions`."""
        return cls(names, stamp, np.zeros(1), np.array([positions if len(positions) == len(names) else ()], float))
