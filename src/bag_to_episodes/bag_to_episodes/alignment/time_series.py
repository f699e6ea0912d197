"""Recorded streams in compact form, and their values at any stamp. Stamps are in nanoseconds."""

from array import array

import numpy as np

from policy_core.stamps import compute_max_gap


class TimeSeries:
    """Stamped rows of numbers, in the order received. NaN marks a value that a message did not give."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._stamps = array("q")
        self._values = array("d")

    def add_row(self, stamp: int, row: np.ndarray) -> None:
        self._stamps.append(stamp)
        self._values.frombytes(row.astype(float).tobytes())

    @property
    def stamps(self) -> np.ndarray:
        """(messages,) a writable view. No row can be added while one exists."""
        return np.asarray(self._stamps)

    @property
    def values(self) -> np.ndarray:
        """(messages, width) a writable view."""
        return np.asarray(self._values).reshape(-1, self._width)

    def find_rows(self, index: int) -> np.ndarray:
        """The rows that give column `index`, in strictly increasing order of stamp."""
        rows = np.flatnonzero(~np.isnan(self.values[:, index]))
        stamps = self.stamps[rows]
        return rows if (np.diff(stamps) > 0).all() else rows[np.unique(stamps, return_index=True)[1]]

    def get_column(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One column's stamps, strictly increasing, and its values."""
        rows = self.find_rows(index)
        return self.stamps[rows], self.values[rows, index]

    def sample_column(self, index: int, sample_stamps: np.ndarray, gap_value: float | None = None) -> np.ndarray:
        """(len(sample_stamps),) linearly interpolated. If given, `gap_value` replaces the samples inside gaps."""
        stamps, values = self.get_column(index)
        if not len(stamps):
            return np.full(len(sample_stamps), np.nan)
        samples = np.interp(sample_stamps - sample_stamps[0], stamps - sample_stamps[0], values)
        if gap_value is None:
            return samples
        return np.where(compute_coverage(stamps, sample_stamps, round(compute_max_gap(0) / 2)), samples, gap_value)

    def sample_all(self, sample_stamps: np.ndarray) -> np.ndarray:
        """(len(sample_stamps), width)"""
        return np.column_stack([self.sample_column(index, sample_stamps) for index in range(self._width)])


def compute_coverage(stamps: np.ndarray, sample_stamps: np.ndarray, tolerance: int) -> np.ndarray:
    """(len(sample_stamps),) True within `tolerance` of one of `stamps`, or between two of them that leave no gap."""
    max_gap = compute_max_gap(float(np.median(np.diff(stamps)))) if len(stamps) > 1 else 0
    next_indices = np.searchsorted(stamps, sample_stamps)
    intervals = stamps[np.minimum(next_indices, len(stamps) - 1)] - stamps[np.maximum(next_indices - 1, 0)]
    is_enclosed = (next_indices > 0) & (next_indices < len(stamps)) & (intervals <= max_gap)
    return is_enclosed | (np.abs(stamps[find_nearest_indices(stamps, sample_stamps)] - sample_stamps) <= tolerance)


def find_nearest_indices(stamps: np.ndarray, sample_stamps: np.ndarray) -> np.ndarray:
    return np.searchsorted(stamps[:-1] + np.diff(stamps) // 2, sample_stamps)


def compute_rate(stamps: np.ndarray) -> float:
    """In Hz. Lost messages lower it; gaps, which split an episode, do not."""
    intervals = np.diff(stamps)
    return float(1e9 / intervals[intervals <= compute_max_gap(float(np.median(intervals)))].mean())
