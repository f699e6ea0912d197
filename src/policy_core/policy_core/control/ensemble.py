"""Averages overlapping chunks by time."""

import math

import numpy as np

from policy_core.chunk import Chunk
from policy_core.stamps import SECOND


class TemporalEnsemble:
    """The weighted mean of the chunks that cover each instant.

    A chunk's weight is exp(-decay * its age in steps), so a positive `decay` favors the newest and a negative one
    the oldest. `decay=None` follows the newest alone. Steps before the newest chunk are dropped.
    """

    def __init__(self, fps: float, decay: float | None) -> None:
        self._fps = fps
        self._decay = decay
        self.plan: Chunk | None = None
        self._weights = np.empty(0)

    def clear(self) -> None:
        self.plan = None

    def add_chunk(self, chunk: Chunk) -> bool:
        """Update `plan`. Returns False, and changes nothing, if `chunk` is no newer than the previous one."""
        previous_plan = self.plan
        if previous_plan and chunk.stamp <= previous_plan.stamp:
            return False
        weights = np.ones(len(chunk.times))
        positions = chunk.positions
        if previous_plan and self._decay is not None and chunk.stamp <= previous_plan.end + 1000:
            age = (chunk.stamp - previous_plan.stamp) / SECOND
            # The microsecond absorbs the rounding of stamps, which would drop the previous plan's last step.
            previous_weights = np.interp(age + chunk.times - 1e-6, previous_plan.times, self._weights, right=0.0)
            weights += previous_weights * math.exp(-self._decay * age * self._fps)
            previous_positions = previous_plan.sample_at(chunk.stamp, chunk.times)
            positions = previous_positions + (chunk.positions - previous_positions) / weights[:, None]
        self.plan = Chunk(chunk.stamp, chunk.times, positions)
        self._weights = weights
        return True
