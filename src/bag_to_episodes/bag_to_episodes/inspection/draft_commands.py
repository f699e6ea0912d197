"""Matches a command topic to the joints of a state topic: which joints, in which order and in which unit."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from bag_to_episodes.alignment.targets import find_abandoned
from bag_to_episodes.bags.message_types import JOINT_TRAJECTORY
from bag_to_episodes.inspection.draft_states import GRID_RATE, MAX_RADIANS, StateStream
from bag_to_episodes.inspection.statistics import TopicStatistics
from episode_io.quality.command_checks import (
    CommandCheck,
    Mismatch,
    assign_columns,
    compute_joint_ranges,
    compute_mean_error,
)
from policy_core.robot.angles import shift_to_nearest_turn

_DEGREE_FACTORS = 1.0, math.pi / 180, 180 / math.pi
_GRIPPER_FACTORS = 0.01, 100.0
_AMBIGUITY_RATIO = 1.5


class CommandMatch(NamedTuple):
    joints: list[str]
    """In the order of the command's values."""
    factor: float
    """From the command's unit to the state's."""
    targets: np.ndarray
    """(grid, joints) in the state's unit. NaN where no command is active."""
    extremes: np.ndarray
    """(2, joints) the lowest and highest target of any message."""
    mismatches: list[Mismatch]
    ambiguous: list[str]
    """Joints whose order in a command without names the data does not determine."""


def match_command(command: TopicStatistics, state: StateStream, free_joints: list[str]) -> CommandMatch | None:
    """None if the command cannot be for any of `free_joints`."""
    columns = (
        command.joint_names if command.is_nameless else [name for name in command.joint_names if name in free_joints]
    )
    if not 0 < len(columns) <= len(free_joints):
        return None
    series = [command.get_series(column) for column in columns]
    commanded = np.column_stack(
        [
            _sample_command(times, values, state.grid, command.message_type == JOINT_TRAJECTORY)
            for times, values in series
        ]
    )
    extremes = np.array([[values.min(), values.max()] for _, values in series]).T
    candidates = free_joints if command.is_nameless else columns
    measured = state.sample_positions(candidates, state.grid)
    turns = [360 if state.magnitudes[joint] > MAX_RADIANS else 2 * math.pi for joint in candidates]
    periods = np.where([joint in state.continuous for joint in candidates], turns, 0)
    fits = []
    for factor in _DEGREE_FACTORS + (_GRIPPER_FACTORS if len(columns) == 1 else ()):
        costs, errors = _compute_costs(factor * commanded, measured, periods)
        order = _choose_order(costs) if command.is_nameless else np.arange(len(columns))
        # Relative to the command's magnitude, or a factor that shrinks it would fit any joint near zero.
        size = np.nanmean(np.abs(factor * extremes)) + np.abs(measured[:, order]).mean() + 1e-9
        error = errors[np.arange(len(order)), order].mean() / size
        fits.append((error if factor == 1 else 2 * error, factor, order, costs))
    _, factor, order, costs = min(fits, key=lambda fit: fit[0])
    joints = [candidates[index] for index in order]
    measured = measured[:, order]
    targets = shift_to_nearest_turn(factor * commanded, measured, periods[order])
    tolerances = compute_joint_ranges(measured) / 4
    targets[find_abandoned(state.grid, targets, measured, tolerances)] = np.nan
    if len(joints) == 1:  # it may be a gripper
        tolerances[:] = np.inf
    mismatches = CommandCheck([measured], [targets], GRID_RATE, joints, tolerances).find_mismatches()
    if command.is_nameless and np.isnan(targets).all():
        mismatches = [Mismatch(0, "tracking", "is not followed by the joint")]
    ambiguous = _find_ambiguous(costs, order) if command.is_nameless else []
    return CommandMatch(joints, factor, targets, factor * extremes, mismatches, [candidates[i] for i in ambiguous])


def _sample_command(times: np.ndarray, values: np.ndarray, grid: np.ndarray, is_interpolated: bool) -> np.ndarray:
    if is_interpolated:
        return np.interp(grid - grid[0], times - grid[0], values, np.nan)
    return np.append(np.nan, values)[np.searchsorted(times, grid, side="right")]


def _compute_costs(commanded: np.ndarray, measured: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(commands, joints) twice: the cost of pairing them, and their mean absolute error.

    The cost also rewards correlation, since a finger that stalls may lie nearer to another finger's command.
    """
    rows = np.flatnonzero(~np.isnan(commanded).any(axis=1))
    rows = rows[:: len(rows) // 300 + 1]
    if not len(rows):
        return np.ones((2, commanded.shape[1], measured.shape[1]))  # type: ignore[return-value]
    command = commanded[rows]
    all_errors = []
    all_correlations = []
    for lag in range(0, GRID_RATE // 2 + 1, 2):
        state = measured[np.minimum(rows + lag, len(measured) - 1)]
        nearest = shift_to_nearest_turn(command[:, :, None], state[:, None], periods)
        all_errors.append(compute_mean_error(nearest - state[:, None]))
        first, second = ((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-4) for values in (command, state))
        all_correlations.append(first.T @ second / len(rows))
    errors = np.min(all_errors, axis=0)
    noise = compute_joint_ranges(measured).min() / 20
    return (errors + noise) * (1.01 - np.max(all_correlations, axis=0)), errors


def _choose_order(costs: np.ndarray) -> np.ndarray:
    """The state topic's order, unless another fits clearly better."""
    order = assign_columns(costs)
    rows = np.arange(len(order))
    for first, second in [*itertools.combinations(rows, 2)] * 2:
        pair = [first, second]
        if costs[pair, order[pair[::-1]]].sum() < costs[pair, order[pair]].sum():
            order[pair] = order[pair[::-1]]
    state_orders = [np.sort(order), *(rows + start for start in range(costs.shape[1] - len(rows) + 1))]
    state_order = min(state_orders, key=lambda candidate: costs[rows, candidate].sum())
    return state_order if costs[rows, state_order].sum() <= _AMBIGUITY_RATIO * costs[rows, order].sum() else order


def _find_ambiguous(costs: np.ndarray, order: np.ndarray) -> list[int]:
    """The joints that could be exchanged with another at nearly the same cost."""
    assigned_costs = costs[np.arange(len(order)), order]
    exchanged = costs[:, order] + costs[:, order].T
    np.fill_diagonal(exchanged, np.inf)
    is_ambiguous = (exchanged < _AMBIGUITY_RATIO * (assigned_costs[:, None] + assigned_costs)).any(axis=1)
    is_ambiguous |= (np.delete(costs, order, axis=1) < _AMBIGUITY_RATIO * assigned_costs[:, None]).any(axis=1)
    return order[is_ambiguous].tolist()
