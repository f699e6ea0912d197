"""Tests that a stream of joint states is continuous, and finds the messages that break it."""

from typing import NamedTuple

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND

MAX_PLAUSIBLE_VELOCITY = 10.0
"""In rad/s, above that of any arm in a demonstration."""
_MAX_OUTLIER_SECONDS = 0.1
_MAX_HOLD_SECONDS = 0.2
"""A relay may repeat a slower driver's position for this long."""
_NOISE_SECONDS = 0.005
_TYPICAL_STEP_RATIO = 20


class Discontinuities(NamedTuple):
    outliers: np.ndarray
    """(messages,) True for a message that does not belong to the joints' path."""
    jump_stamps: np.ndarray
    """The first stamp after every step of several joints at once that is not reversed."""


def find_discontinuities(
    stamps: np.ndarray, positions: np.ndarray, max_velocities: np.ndarray, periods: np.ndarray
) -> Discontinuities:
    """Raises if two publishers alternate and neither can be identified as the driver.

    Args:
        stamps: (messages,) non-decreasing, in nanoseconds.
        positions: (messages, joints), all finite.
        max_velocities: (joints,) above which a step is implausible. Infinity for a joint that may step.
        periods: (joints,) one turn. A step of a whole turn is a wrap, and no discontinuity.
    """
    outliers = np.zeros(len(stamps), bool)
    if len(stamps) < 4:
        return Discontinuities(outliers, np.empty(0, np.int64))
    path = _Path(stamps, positions, max_velocities, periods)
    if positions.shape[1] > 1 and (is_zero := ~positions.any(axis=1)).any():
        # A publisher without data, such as joint_state_publisher or a driver that is starting, sends exact zeros.
        edges = np.diff(is_zero)
        run_indices = np.append(0, np.cumsum(edges))
        steps = path.compute_distances(positions[:-1], positions[1:]).max(axis=1)
        # A relay takes large steps everywhere, and so also from a true rest at zero.
        typical_step = np.quantile(np.append(steps[~is_zero[:-1] & ~is_zero[1:]], 0), 0.97)
        jumps = np.flatnonzero(edges & (steps > 3 * typical_step) & path.find_jumps().any(axis=1))
        is_recurrent = len(jumps) > 6
        outliers = is_zero & (is_recurrent | np.isin(run_indices, [run_indices[jumps], run_indices[jumps + 1]]))
    valid_rows = np.flatnonzero(~outliers)
    if len(valid_rows) < 4:
        return Discontinuities(outliers, np.empty(0, np.int64))
    spikes = path.select_rows(valid_rows).find_spikes()
    if np.count_nonzero(np.diff(spikes.astype(int)) == 1) > max(3, len(valid_rows) / 200) or spikes.mean() > 0.4:
        is_constant = not np.ptp(positions[valid_rows[spikes]], axis=0).any()
        if not is_constant or spikes.mean() > 0.4:
            raise UnderstudyError(
                f"{spikes.sum()} of {len(valid_rows)} messages jump away from the other positions and back, "
                "as when two nodes publish on one topic. Stop the second publisher, or give it another topic"
            )
    outliers[valid_rows[spikes]] = True
    path = path.select_rows(np.flatnonzero(~outliers))
    return Discontinuities(outliers, path.stamps[1:][path.find_jumps(_MAX_HOLD_SECONDS).sum(axis=1) > 1])


class _Path(NamedTuple):
    stamps: np.ndarray
    positions: np.ndarray
    max_velocities: np.ndarray
    periods: np.ndarray

    def select_rows(self, rows: np.ndarray) -> "_Path":
        if len(rows) == len(self.stamps):
            return self
        return self._replace(stamps=self.stamps[rows], positions=self.positions[rows])

    def compute_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        distances = np.abs(second - first)
        return np.minimum(distances, np.abs(distances - self.periods))

    def find_jumps(self, min_seconds: float = 0.0) -> np.ndarray:
        """(messages - 1, joints) True for a step that is implausible in the interval, or in `min_seconds`."""
        intervals = np.diff(self.stamps) / SECOND
        seconds = np.maximum(intervals, max(float(np.median(intervals)), min_seconds)) + _NOISE_SECONDS
        steps = self.compute_distances(self.positions[:-1], self.positions[1:])
        jumps = steps > seconds[:, None] * self.max_velocities
        if jumps.any():
            # With two alternating publishers, the typical step is between every second message.
            double_steps = self.compute_distances(self.positions[:-2], self.positions[2:])
            typical_steps = np.minimum(np.quantile(steps, 0.25, axis=0), np.quantile(double_steps, 0.25, axis=0))
            jumps &= steps > _TYPICAL_STEP_RATIO * typical_steps
        return jumps

    def find_spikes(self) -> np.ndarray:
        """(messages,) True for a short run between two jumps, after which the path continues where it was."""
        starts = np.append(0, np.flatnonzero(self.find_jumps().any(axis=1)) + 1)
        ends = np.append(starts[1:], len(self.stamps))
        if len(starts) == 1:
            return np.zeros(len(self.stamps), bool)
        lengths = ends - starts
        is_spike = self.stamps[ends - 1] - self.stamps[starts] <= _MAX_OUTLIER_SECONDS * SECOND
        is_spike[1:] &= lengths[1:] <= lengths[:-1]
        is_spike[:-1] &= lengths[:-1] <= lengths[1:]
        before = self.positions[starts[1:-1] - 1]
        excursions = self.compute_distances(before, self.positions[starts[1:-1]]).max(axis=1)
        is_spike[1:-1] &= self.compute_distances(before, self.positions[ends[1:-1]]).max(axis=1) < excursions / 2
        return np.repeat(is_spike, lengths)
