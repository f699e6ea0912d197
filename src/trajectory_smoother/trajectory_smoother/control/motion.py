"""A segment of jerk-limited motion that always ends at rest."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from ruckig import Trajectory

from policy_core.stamps import SECOND

KNOT_SPACING = 0.05
"""Seconds between the points of a trajectory command."""
MIN_DURATION = 0.3
"""Seconds. A controller rejects a trajectory that ends in its past, so even a hold lasts this long."""


@dataclass(frozen=True)
class Motion:
    """Follows `lead` for `lead_time` seconds from the stamp `start`, then `brake`, and then rests.

    A state is (3, joints): position, velocity and acceleration.
    """

    start: int
    lead: Callable[[float], np.ndarray]
    """The state at a time, in seconds after `start`."""
    lead_time: float
    brake: Trajectory

    @classmethod
    def from_trajectory(cls, start: int, trajectory: Trajectory) -> Self:
        """A motion without a lead. `trajectory` must end at rest."""
        return cls(start, trajectory.at_time, 0.0, trajectory)

    def get_remaining_time(self, now: int) -> float:
        """Seconds until rest; negative afterwards."""
        return self.lead_time + self.brake.duration - (now - self.start) / SECOND

    def sample_at(self, now: int, offset: float = 0.0) -> np.ndarray:
        """The state `offset` seconds after `now`."""
        time = max((now - self.start) / SECOND + offset, 0.0)
        if time < self.lead_time:
            return self.lead(time)
        state = np.array(self.brake.at_time(min(time - self.lead_time, self.brake.duration)))
        if time >= self.lead_time + self.brake.duration:
            state[1:] = 0.0
        return state

    def sample_knots(self, now: int) -> tuple[np.ndarray, np.ndarray]:
        """(knots,) seconds after `now`, and the (knots, 3, joints) states at those times. The last is at rest."""
        interval_count = math.ceil(max(self.get_remaining_time(now), 0.0) / KNOT_SPACING + 1e-6)
        times = [KNOT_SPACING * index for index in range(interval_count + 1)]
        if times[-1] < MIN_DURATION - 1e-6:
            times.append(MIN_DURATION)
        return np.array(times), np.array([self.sample_at(now, time) for time in times])
