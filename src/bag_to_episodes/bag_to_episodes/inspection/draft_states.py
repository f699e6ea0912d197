"""Chooses the state topics of a draft, and puts their positions on a common time grid."""

import itertools
import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bag_to_episodes.alignment.continuity import MAX_PLAUSIBLE_VELOCITY, find_discontinuities
from bag_to_episodes.inspection.statistics import TopicStatistics
from episode_io.quality.command_checks import compute_joint_ranges
from episode_io.quality.wraps import find_wraps
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.stamps import SECOND

GRID_RATE = 20
MAX_RADIANS = 4 * math.pi
_LEADER_WORDS = re.compile("leader|master|gello|teleop", re.IGNORECASE)


@dataclass(frozen=True)
class StateStream:
    """A JointState topic without its outliers, in the driver's units."""

    topic: str
    rate: float
    series: dict[str, tuple[np.ndarray, np.ndarray]]
    """By joint: receive times, and positions with any wraps removed."""
    continuous: set[str]
    max_speeds: dict[str, float]
    magnitudes: dict[str, float]
    """The largest absolute position that the driver reported."""

    @cached_property
    def grid(self) -> np.ndarray:
        first = min(times[0] for times, _ in self.series.values())
        last = max(times[-1] for times, _ in self.series.values())
        return np.arange(first, min(last, first + 3600 * SECOND) + 1, SECOND // GRID_RATE)

    def sample_positions(self, joints: list[str], grid: np.ndarray) -> np.ndarray:
        """(grid, joints)"""
        series = [self.series[joint] for joint in joints]
        return np.column_stack([np.interp(grid - grid[0], times - grid[0], values) for times, values in series])


def read_state_stream(topic: str, statistics: TopicStatistics, warnings: list[str]) -> StateStream:
    series: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    continuous = set()
    max_speeds = {}
    magnitudes: dict[str, float] = {}
    for joints, receive_times, stamps, positions in statistics.tables:
        unit_sizes = np.where(np.quantile(np.abs(positions), 0.9, axis=0) > MAX_RADIANS, 180 / math.pi, 1.0)
        max_velocities = np.full(len(joints), MAX_PLAUSIBLE_VELOCITY * unit_sizes.max())
        with prefix_errors(topic):
            outliers = find_discontinuities(receive_times, positions, max_velocities, 2 * math.pi * unit_sizes).outliers
        if outliers.any():
            warnings.append(f"{topic}: ignored {outliers.sum()} messages whose positions are zeros or outliers")
        for joint, values, unit_size in zip(joints, positions[~outliers].T, unit_sizes, strict=True):
            magnitudes[joint] = max(magnitudes.get(joint, 0), float(np.abs(values).max()))
            period = 2 * math.pi * unit_size
            if len(find_wraps(values, period)) and np.ptp(values) < 1.01 * period:
                continuous.add(joint)
                values = np.unwrap(values, period=period)
            if len(values) > len(series.get(joint, ((),))[0]):
                series[joint] = receive_times[~outliers], values
                max_speeds[joint] = _compute_max_speed(stamps[~outliers], values)
    return StateStream(topic, statistics.rate, series, continuous, max_speeds, magnitudes)


def _compute_max_speed(stamps: np.ndarray, values: np.ndarray) -> float:
    """Over 0.1 s, since noise dominates a shorter interval."""
    later = np.searchsorted(np.maximum.accumulate(stamps), stamps + SECOND // 10)
    rows = np.flatnonzero(later < len(stamps))
    rows = rows[stamps[later[rows]] > stamps[rows]]
    speeds = np.abs(values[later[rows]] - values[rows]) * SECOND / (stamps[later[rows]] - stamps[rows])
    return float(speeds.max(initial=0))


def choose_state_streams(streams: list[StateStream], warnings: list[str]) -> list[StateStream]:
    """In order of preference, for joints that several topics report. Raises if two arms have the same joint names."""
    streams = sorted(streams, key=lambda stream: -stream.rate)
    leaders = set()
    for first, second in itertools.combinations(streams, 2):
        if not (joints := [joint for joint in first.series if joint in second.series]):
            continue
        named_leaders = [stream.topic for stream in (first, second) if _LEADER_WORDS.search(stream.topic)]
        if len(named_leaders) == 1:
            leaders.update(named_leaders)
        elif (lag := _find_lag(first, second, joints)) is None:
            raise UnderstudyError(
                f"{first.topic} and {second.topic} give different positions for {', '.join(joints)}. For two arms, "
                "give each driver its own joint names; to draft one of them, pass --leave-out with the other topic"
            )
        elif abs(lag) >= 0.1 and not _is_relay(first, second, joints):
            leaders.add(first.topic if lag > 0 else second.topic)
    for topic in sorted(leaders):
        warnings.append(f"left out {topic}, which appears to be a leader arm and not the robot's state")
    return [stream for stream in streams if stream.topic not in leaders]


def _find_lag(first: StateStream, second: StateStream, joints: list[str]) -> float | None:
    """The seconds by which `second` repeats `first`, in radians or degrees. None if it does not."""
    grid = first.grid[:: len(first.grid) // 500 + 1]
    expected = first.sample_positions(joints, grid)
    lags = sorted(np.arange(-10, 11) / GRID_RATE, key=abs)
    samples = [second.sample_positions(joints, grid + round(lag * SECOND)) for lag in lags]
    factors = 1, math.pi / 180, 180 / math.pi
    errors = np.array([[np.abs(factor * sample - expected).mean() for sample in samples] for factor in factors])
    if errors.min() > 0.05 * compute_joint_ranges(expected).mean():
        return None
    return float(lags[errors.min(axis=0).argmin()])


def _is_relay(fast: StateStream, slow: StateStream, joints: list[str]) -> bool:
    """Whether `slow` republishes a fraction of the messages of `fast`, as joint_state_publisher does."""
    return 3 * slow.rate < fast.rate and all(
        np.isin(slow.series[joint][1], fast.series[joint][1]).mean() > 0.9 for joint in joints
    )
