"""Tracks the ensembled chunks with every joint group independently, so that a hand never slows the arm."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from policy_core.chunk import Chunk
from policy_core.control.ensemble import TemporalEnsemble
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import to_nanoseconds
from trajectory_smoother.control.controller_clock import ControllerClock
from trajectory_smoother.control.group_tracker import GroupTracker
from trajectory_smoother.control.planner import PlanningError


def get_speed_factor(clocks: Mapping[str, ControllerClock]) -> float:
    """The slowest controller's speed scaling. Every group follows it, so that arm and hand stay synchronized."""
    return min(clock.speed_factor for clock in clocks.values())


class Tracker:
    """The ensemble runs on the slowest controller's clock, and a group's motion on that group's controller's clock."""

    def __init__(
        self,
        robot: RobotConfig,
        positions: np.ndarray,
        now: int,
        groups: Iterable[str] | None = None,
        clocks: Mapping[str, ControllerClock] | None = None,
    ) -> None:
        """Start at rest at `positions`, (joints,). Only `groups` move; by default, all."""
        config = robot.smoother
        self.speed = config.speed
        self.ensemble = TemporalEnsemble(robot.fps, config.ensemble_decay if config.ensemble else None)
        self.group_trackers = {
            name: GroupTracker(robot.groups[name], config, positions[robot.columns[name]], now)
            for name in groups or robot.groups
        }
        self._robot = robot
        self._start_positions = positions
        self._clocks = clocks or {name: ControllerClock() for name in robot.groups}
        self._lags = {name: clock.get_lag(now) for name, clock in self._clocks.items()}
        self._time = now
        self._plan_time = now

    @property
    def has_plan_ended(self) -> bool:
        return bool(self.ensemble.plan and self._plan_time > self.ensemble.plan.end)

    def add_chunk(self, chunk: Chunk) -> None:
        """`chunk` is timed for a speed factor of 1. At a factor of 0 it is discarded, with the earlier ones."""
        if factor := get_speed_factor(self._clocks):
            self.ensemble.add_chunk(replace(chunk, stamp=self._plan_time - round(factor * (self._time - chunk.stamp))))
        else:
            self.ensemble.clear()

    def advance_time(self, now: int) -> None:
        """Advance the clocks to `now`. Call it before any other method that concerns that time."""
        self._plan_time += round(get_speed_factor(self._clocks) * (now - self._time))
        self._time = now
        for name, group_tracker in self.group_trackers.items():
            lag = self._clocks[name].get_lag(now)
            group_tracker.advance_time(now, lag - self._lags[name])
            self._lags[name] = lag

    def replan_groups(self, now: int, groups: Iterable[str] | None = None) -> None:
        """Call once per period. Without a plan, `groups` brake. On a `PlanningError`, every motion is still safe."""
        self.advance_time(now)
        factor = get_speed_factor(self._clocks)
        for name in self.group_trackers if groups is None else groups:
            group_tracker = self.group_trackers[name]
            clock = self._clocks[name]
            if clock.speed_factor == 0:
                # The controller has paused within its trajectory, and would resume it when the factor rises.
                group_tracker.hold_positions(now, clock.state.output if clock.state and not clock.needs_probe else None)
            elif not (plan := self.ensemble.plan) or not factor or clock.needs_probe:
                group_tracker.start_braking(now)
            else:
                time_scale = clock.speed_factor / factor
                # Advancing the plan by `command.delay` compensates for the driver's delay.
                delay = to_nanoseconds(self._robot.groups[name].command.delay * clock.speed_factor)
                stamp = now - round(time_scale * (self._plan_time - plan.stamp)) - delay
                group_plan = Chunk(stamp, time_scale * plan.times, plan.positions[:, self._robot.columns[name]])
                group_tracker.limit_speed(self.speed / time_scale)
                try:
                    group_tracker.follow_plan(group_plan, now)
                except PlanningError as error:
                    raise PlanningError(f"Ruckig found no trajectory for group {name}: {error}") from None

    def is_moving(self, now: int) -> bool:
        return any(group_tracker.motion.get_remaining_time(now) > 0 for group_tracker in self.group_trackers.values())

    def get_positions(self, now: int) -> np.ndarray:
        """(joints,) the commanded positions."""
        positions = self._start_positions.copy()
        for name, group_tracker in self.group_trackers.items():
            positions[self._robot.columns[name]] = group_tracker.motion.sample_at(now)[0]
        return positions
