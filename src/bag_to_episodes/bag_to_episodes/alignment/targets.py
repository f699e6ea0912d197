"""Reconstructs the target that a group's controller had at any time, from the recorded commands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bag_to_episodes.alignment.time_series import TimeSeries
from policy_core.chunk import interpolate_rows
from policy_core.robot.angles import get_periods, shift_to_nearest_turn, unwrap_path
from policy_core.robot.schema import JointGroupConfig
from policy_core.sensors.interface import find_latest_indices
from policy_core.stamps import SECOND

_MIN_DEPARTURE = SECOND // 2
"""A joint that is away from its target for less time is overshooting or reversing."""
_IDLE_TIMEOUT = SECOND // 4


class RecordedCommand(NamedTuple):
    send_time: int
    stamps: np.ndarray
    """(points,) when every point is due."""
    positions: np.ndarray
    """(points, joints). NaN for a joint that the message omits."""


def sample_targets(
    group: JointGroupConfig,
    commands: Sequence[RecordedCommand],
    states: TimeSeries,
    episode_starts: Sequence[int],
    sample_stamps: np.ndarray,
) -> np.ndarray:
    """(len(sample_stamps), joints) the target at the increasing `sample_stamps`. NaN where no command is active.

    A command ends at the next of `episode_starts`, except a gripper's goal, which keeps an object gripped. Any command
    ends when its joints move away from it.
    """
    if not commands:
        return np.full((len(sample_stamps), len(group.joints)), np.nan)
    series = _build_target_series(group, commands, states, episode_starts, int(sample_stamps[-1]))
    # The time between episodes shows whether a gripper has left its goal.
    grid = (
        np.union1d(sample_stamps, np.arange(commands[0].send_time, sample_stamps[-1], SECOND // 10))
        if group.gripper_mask.any()
        else sample_stamps
    )
    stamps = series.stamps - sample_stamps[0]
    targets = np.column_stack(
        [np.interp(grid - sample_stamps[0], stamps, column, np.nan) for column in series.values.T]
    )
    measured = states.sample_all(grid)
    targets = shift_to_nearest_turn(targets, measured, get_periods(group))
    tolerances = group.get_tolerances("max_tracking_error") / 3
    is_gripper = group.gripper_mask
    tolerances[is_gripper] = np.ptp(group.get_limits("position"), axis=1)[is_gripper] / 5
    send_times = np.sort([command.send_time for command in commands])
    last_send_times = send_times[find_latest_indices(send_times, grid)]
    for columns in [np.flatnonzero(~is_gripper), *np.flatnonzero(is_gripper)[:, None]]:
        if len(columns):
            is_abandoned = find_abandoned(grid, targets[:, columns], measured[:, columns], tolerances[columns])
            if is_gripper[columns[0]]:  # a finger that is still being commanded has been pushed back by the object
                is_abandoned &= grid - last_send_times > _MIN_DEPARTURE
            targets[np.ix_(is_abandoned, columns)] = np.nan
    return targets[np.searchsorted(grid, sample_stamps)]


def find_abandoned(stamps: np.ndarray, targets: np.ndarray, states: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """(stamps,) True where a constant target is active that the joints leave, as when they are guided by hand."""
    is_abandoned = np.zeros(len(stamps), bool)
    changes = np.flatnonzero((np.abs(np.diff(np.nan_to_num(targets, nan=1e30), axis=0)) > 1e-9).any(axis=1)) + 1
    starts = np.append(0, changes)
    ends = np.append(changes, len(stamps))
    is_held = stamps[ends - 1] - stamps[starts] >= _MIN_DEPARTURE
    for start, end in zip(starts[is_held], ends[is_held], strict=True):
        errors = np.nan_to_num(np.abs(targets[start:end] - states[start:end])) / tolerances
        departures = (errors - np.minimum.accumulate(errors)).max(axis=1)
        if np.diff(stamps[start:end])[departures[1:] > 1].sum() >= _MIN_DEPARTURE:
            last_tracked = np.flatnonzero(departures[: np.argmax(departures > 1)] < 0.1)[-1]
            is_abandoned[start + last_tracked : end] = True
    return is_abandoned


def _build_target_series(
    group: JointGroupConfig,
    commands: Sequence[RecordedCommand],
    states: TimeSeries,
    episode_starts: Sequence[int],
    end: int,
) -> TimeSeries:
    """The target as a piecewise linear function of time."""
    commands = sorted(commands, key=lambda command: command.send_time)
    measured = states.sample_all(np.array([command.send_time for command in commands]))
    tolerances = group.get_tolerances("max_tracking_error")
    periods = get_periods(group)
    is_continuous = periods.any()
    controller = _Controller(len(group.joints))
    pending_starts = sorted(episode_starts, reverse=True)

    def start_episodes(until: int) -> None:
        while pending_starts and pending_starts[-1] <= until:
            start = pending_starts.pop()
            controller.set_path(
                np.array([start]), np.where(group.gripper_mask, controller.advance_to(start), np.nan)[None]
            )

    for (send_time, stamps, positions), state in zip(commands, measured, strict=True):
        start_episodes(send_time)
        is_idle = send_time - controller.end_stamp > _IDLE_TIMEOUT
        current = controller.advance_to(send_time)
        # A trajectory starts from the measured position if there is no target, or if the joint was moved off it.
        is_unset = np.isnan(current) | (np.abs(current - state) > tolerances) if is_idle else np.isnan(current)
        is_present = ~np.isnan(positions[0])
        origin = np.where(is_unset & is_present, state, current)
        positions = np.where(is_present, positions, current)
        if is_continuous:
            positions = unwrap_path(positions, origin, periods)
        if stamps[-1] <= send_time:
            controller.set_path(np.array([send_time]), positions[-1:])
            continue
        if stamps[0] <= send_time:
            origin = interpolate_rows(0.0, stamps - send_time, positions)
        controller.set_path(
            np.append(send_time, stamps[stamps > send_time]), np.vstack([origin, positions[stamps > send_time]])
        )
    start_episodes(end)
    controller.advance_to(max(end, commands[-1].send_time) + 2)
    return controller.series


class _Controller:
    """Follows one path at a time, and records the part of it that is executed."""

    def __init__(self, joint_count: int) -> None:
        self.series = TimeSeries(joint_count)
        self._stamps = np.zeros(1, np.int64)
        self._positions = np.full((1, joint_count), np.nan)
        self._is_started = False

    @property
    def end_stamp(self) -> int:
        return int(self._stamps[-1])

    def set_path(self, stamps: np.ndarray, positions: np.ndarray) -> None:
        self._stamps = stamps
        self._positions = positions
        self._is_started = True

    def advance_to(self, stamp: int) -> np.ndarray:
        """Record the path up to just before `stamp`, and return the target there."""
        last = stamp - 1
        is_finished = self._stamps[-1] <= last
        target = self._positions[-1] if is_finished else interpolate_rows(0.0, self._stamps - last, self._positions)
        if self._is_started and self._stamps[0] <= last:
            for index in np.flatnonzero(self._stamps < last):
                self.series.add_row(self._stamps[index], self._positions[index])
            self.series.add_row(last, target)
        return target
