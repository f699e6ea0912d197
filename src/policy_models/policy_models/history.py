"""A policy's recent inputs, resampled to the training rate whatever the rate of its calls."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from policy_core.chunk import Observation, interpolate_rows
from policy_core.stamps import SECOND


class HistoryBuffer:
    def __init__(self, fps: float, lags: Sequence[int]) -> None:
        """`lags` are in steps of `1 / fps` seconds before the latest row."""
        self._period = round(SECOND / fps)
        self._lags = np.array(lags, int)
        self._entries: deque[tuple[int, np.ndarray]] = deque()

    def clear(self) -> None:
        self._entries.clear()

    def get_earlier_states(self, observation: Observation) -> np.ndarray:
        """(lags, joints) from the observation's `state_history`, or else from the states of the earlier calls."""
        if observation.state_history is None:
            return self.add_row(observation.stamp, np.asarray(observation.state, float))
        return observation.state_history.take(self._lags, 0, mode="clip")

    def add_row(self, stamp: int, row: np.ndarray) -> np.ndarray:
        """Add a (size,) row, and return (lags, size): the interpolated row at every lag.

        Before the first row, that row repeats. A `stamp` of 0 means one step after the previous row. A stamp that
        does not advance, or skips more than a second, clears the buffer.
        """
        entries = self._entries
        stamp = stamp or (entries[-1][0] if entries else 0) + self._period
        if entries and not 0 < stamp - entries[-1][0] <= SECOND + self._period:
            entries.clear()
        entries.append((stamp, row.copy()))
        while len(entries) > 1 and entries[1][0] <= stamp - self._lags.max(initial=0) * self._period:
            entries.popleft()
        stamps, rows = zip(*entries, strict=True)
        return interpolate_rows(-self._period * self._lags, np.array(stamps) - stamp, np.array(rows))
