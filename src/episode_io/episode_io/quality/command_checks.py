"""Tests that a position command leads the state of the same joint.

A mismatch is reported when another hypothesis (another joint, another unit, a velocity, a reversed role) fits the
command several times better, or when the joint does not move toward its command. A joint that stalls short of its
command satisfies neither condition.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from policy_core.robot.schema import RobotConfig

MIN_JOINT_RANGE = 1e-3
"""A smaller range of positions is sensor noise."""
_UNIT_FACTORS = math.pi / 180, 180 / math.pi, 0.01, 100.0
_EVIDENCE_RATIO = 4
"""An alternative hypothesis must reduce the mean absolute error by this factor."""
_MAX_LAG_SECONDS = 0.5
_MIN_REVERSED_LAG_SECONDS = 0.08
_VELOCITY_WINDOW_SECONDS = 0.2
_MAX_DIVERGING_FRACTION = 0.3
_MAX_ROW_COUNT = 2000


class Mismatch(NamedTuple):
    joint_index: int
    category: Literal["order", "unit", "velocity", "reversed", "tracking"]
    reason: str
    """Completes the sentence "The command of <joint> ..."."""


def compute_joint_ranges(state: np.ndarray) -> np.ndarray:
    """(joints,) the range of each joint, raised to a fifth of the largest so that noise does not count as motion."""
    spans = np.ptp(state, axis=0)
    return np.maximum(spans, spans.max() / 5 if spans.max() > MIN_JOINT_RANGE else 1.0)


def get_tracking_tolerances(robot: RobotConfig) -> np.ndarray:
    """(joints,) max_tracking_error, or 1% of the range in case the unit is not radians. Infinity for a gripper."""
    groups = robot.groups.values()
    tolerances = np.concatenate([group.get_tolerances("max_tracking_error") for group in groups])
    is_gripper = np.concatenate([group.gripper_mask for group in groups])
    return np.where(is_gripper, np.inf, np.maximum(tolerances, np.ptp(robot.position_limits, axis=1) / 100))


def compute_mean_error(differences: np.ndarray) -> np.ndarray:
    """The mean absolute value along the first axis, without NaN. Infinity for a column of NaN."""
    counts = (~np.isnan(differences)).sum(axis=0)
    return np.where(counts > 0, np.nansum(np.abs(differences), axis=0) / np.maximum(counts, 1), np.inf)


def assign_columns(costs: np.ndarray) -> np.ndarray:
    """For each row of `costs`, a distinct column, taking the lowest costs first. Ties prefer the diagonal."""
    remaining = np.minimum(costs, 1e30) + 1e-9 * (1 - np.eye(*costs.shape))
    columns = np.zeros(len(costs), int)
    for _ in columns:
        row, column = np.unravel_index(remaining.argmin(), remaining.shape)
        columns[row] = column
        remaining[row] = np.inf
        remaining[:, column] = np.inf
    return columns


@dataclass(frozen=True)
class CommandCheck:
    states: Sequence[np.ndarray]
    """For every episode, (frames, joints)."""
    commands: Sequence[np.ndarray]
    """Shaped like `states`. NaN where no command was in force."""
    fps: float
    joint_names: Sequence[str]
    tolerances: np.ndarray
    """(joints,) the tracking error that is normal for each joint. Infinity for a gripper."""
    group_names: Sequence[str] = ()
    """By joint. By default, all are in one group."""

    def find_mismatches(self) -> list[Mismatch]:
        """At most one for each joint."""
        is_commanded = np.isfinite(self._diagonal_errors)
        if not is_commanded.any():
            return []
        joint_ranges = compute_joint_ranges(np.concatenate(self.states))
        is_significant = is_commanded & (self._diagonal_errors > np.minimum(self.tolerances / 5, joint_ranges / 5))
        mismatches: dict[int, Mismatch] = {}

        def add_mismatches(
            mask: np.ndarray, category: Literal["unit", "velocity", "reversed", "tracking"], reason: str
        ) -> None:
            for index in np.flatnonzero(mask).tolist():
                mismatches.setdefault(index, Mismatch(index, category, reason))

        for index, other in enumerate(self.find_order().tolist()):
            if other != index:
                mismatches[index] = Mismatch(index, "order", f"follows the state of {self.joint_names[other]}")
        # A constant command fits some hypothesis by chance, such as a velocity of zero.
        command = self._command[self._rows]
        is_varying = np.fmax.reduce(command) > np.fmin.reduce(command)
        is_testable = is_significant & is_varying & (np.ptp(np.concatenate(self.states), axis=0) > joint_ranges / 2)
        for factor in (*_UNIT_FACTORS, -1.0):
            is_better_fit = _EVIDENCE_RATIO * self.compute_errors(factor) < self._diagonal_errors * min(abs(factor), 1)
            add_mismatches(is_testable & is_better_fit, "unit", f"is {1 / factor:.4g} times its state")
        velocity = np.gradient(self._state, axis=0) * self.fps
        velocity_errors = np.min([self._compute_error(velocity, lag) for lag in self._lags], axis=0)
        add_mismatches(
            is_testable & (_EVIDENCE_RATIO * velocity_errors < self._diagonal_errors), "velocity", "is its velocity"
        )
        past_lags = [-lag for lag in self._lags if lag >= _MIN_REVERSED_LAG_SECONDS * self.fps]
        past_errors = np.min([self._compute_error(self._state, lag) for lag in past_lags], axis=0)
        is_trailing = (
            is_commanded
            & (_EVIDENCE_RATIO * past_errors < self._diagonal_errors)
            & (self._diagonal_errors > joint_ranges / 100)
        )
        # In one joint that moves one way, a steady-state error looks the same. So do fingers that a contact pushes.
        groups = np.array(self.group_names or [""] * len(self.joint_names))
        is_in_trailing_group = np.isin(groups, groups[is_trailing & is_varying])
        leading_count = (is_in_trailing_group & is_varying & (self._diagonal_errors < past_errors)).sum()
        if (is_trailing & is_varying).sum() >= max(min(2, is_varying.sum()), leading_count / 2):
            add_mismatches(
                is_trailing & is_varying, "reversed", "trails its state, as a follower arm trails its leader"
            )
        add_mismatches(self._find_untracked(joint_ranges), "tracking", "is not followed by the joint")
        return sorted(mismatches.values())

    def compute_errors(self, factor: float = 1.0) -> np.ndarray:
        """(joints,) the mean absolute error of `factor` times the command, at each joint's best lag."""
        return np.min([self._compute_error(self._state, lag, factor) for lag in self._lags], axis=0)

    @cached_property
    def pair_errors(self) -> np.ndarray:
        """(commands, states) the mean absolute error of each command column against each state column."""
        rows = self._rows[:: len(self._rows) // 200 + 1]
        command = self._command[rows, :, None]
        return np.min([compute_mean_error(command - self._state[rows + lag, None]) for lag in self._lags[::2]], axis=0)

    def find_order(self) -> np.ndarray:
        """(joints,) the state column that every command column leads; without clear evidence, the same index."""
        order = np.arange(len(self.joint_names))
        commanded = np.flatnonzero(np.isfinite(self.pair_errors.diagonal()))
        costs = self.pair_errors[np.ix_(commanded, commanded)]
        assigned = assign_columns(costs) if len(commanded) else commanded
        min_errors = np.minimum(self.tolerances, compute_joint_ranges(np.concatenate(self.states)))[commanded] / 10
        for start in range(len(commanded)):
            cycle = [start]
            while assigned[cycle[-1]] != start:
                cycle.append(assigned[cycle[-1]])
            diagonal_error = costs[cycle, cycle].sum()
            if diagonal_error > max(_EVIDENCE_RATIO * costs[cycle, assigned[cycle]].sum(), min_errors[cycle].sum()):
                order[commanded[start]] = commanded[assigned[start]]
        return order

    def _find_untracked(self, joint_ranges: np.ndarray) -> np.ndarray:
        """(joints,) True for a joint that moves away from its command in an episode, or never comes near it."""
        is_gripper = np.isinf(self.tolerances)
        tolerances = np.where(is_gripper, joint_ranges / 4, np.maximum(self.tolerances, joint_ranges / 10))
        window = max(round(_VELOCITY_WINDOW_SECONDS * self.fps), 1)
        is_diverging = np.zeros(len(joint_ranges), bool)
        for state, command in zip(self.states, self.commands, strict=True):
            if len(state) <= window:
                continue
            steps = state[window:] - state[:-window]
            errors = command - state
            # The error has one sign at both ends of the window, so a command that reverses inside it does not count.
            is_away = np.minimum(-np.sign(steps) * errors[:-window], -np.sign(steps) * errors[window:]) > tolerances
            distances = np.where(np.abs(steps) > joint_ranges / 100, np.abs(steps), 0) / window
            away_distance = (distances * is_away).sum(axis=0)
            is_mostly_away = away_distance > _MAX_DIVERGING_FRACTION * distances.sum(axis=0)
            is_diverging |= is_mostly_away & (away_distance > tolerances) & (np.ptp(state, axis=0) > tolerances)
        min_errors = np.fmin.reduce(np.abs(self._command - self._state))
        is_moving = np.ptp(np.concatenate(self.states), axis=0) > tolerances / 2
        return is_diverging | (~is_gripper & is_moving & (min_errors > tolerances))

    def _compute_error(self, hypothesis: np.ndarray, lag: int, factor: float = 1.0) -> np.ndarray:
        return compute_mean_error(factor * self._command[self._rows] - hypothesis[self._rows + lag])

    @cached_property
    def _diagonal_errors(self) -> np.ndarray:
        return self.compute_errors()

    @cached_property
    def _lags(self) -> list[int]:
        """In frames."""
        return np.unique(np.linspace(0, math.ceil(_MAX_LAG_SECONDS * self.fps), 9).round().astype(int)).tolist()

    @cached_property
    def _state(self) -> np.ndarray:
        return self._concatenate_episodes(self.states)

    @cached_property
    def _command(self) -> np.ndarray:
        return self._concatenate_episodes(self.commands)

    @cached_property
    def _rows(self) -> np.ndarray:
        """Evenly spaced indices of the rows of `_state` that are not padding."""
        rows = np.flatnonzero(~np.isnan(self._state[:, 0]))
        return rows[:: len(rows) // _MAX_ROW_COUNT + 1]

    def _concatenate_episodes(self, episodes: Sequence[np.ndarray]) -> np.ndarray:
        """Concatenate with NaN padding, so that no lag reaches into another episode."""
        padding = np.full((self._lags[-1], episodes[0].shape[1]), np.nan)
        return np.concatenate([padding, *(part for episode in episodes for part in (episode, padding))])
