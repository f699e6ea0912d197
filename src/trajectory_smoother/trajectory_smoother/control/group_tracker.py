"""Tracks a plan with one joint group, within its position, velocity, acceleration and jerk limits.

`motion` has always been checked to stop within the limits, and is replaced only by a motion that passes the same check.
So for any plan, and on any failure of Ruckig, the worst case is a stop.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from policy_core.chunk import Chunk
from policy_core.robot.schema import JointGroupConfig
from policy_core.robot.settings import SmootherConfig
from policy_core.stamps import to_nanoseconds
from trajectory_smoother.control.limits import Limits
from trajectory_smoother.control.motion import KNOT_SPACING, Motion
from trajectory_smoother.control.planner import Planner, PlanningError
from trajectory_smoother.control.preview import PreviewController, compute_gain_matrices, integrate_jerk


def _get_lead_time(config: SmootherConfig) -> float:
    """The seconds after which braking starts, if no further command is sent."""
    return max(KNOT_SPACING, 2.5 / config.rate)


def _create_rest_state(positions: np.ndarray) -> np.ndarray:
    return np.outer([1, 0, 0], positions)


class GroupTracker:
    """Positions are (joints,), and every `now` is in nanoseconds."""

    motion: Motion

    @staticmethod
    def precompute_gains(config: SmootherConfig) -> None:
        """Cache the slow part of the constructor, so that it does not run within a control period."""
        compute_gain_matrices(_get_lead_time(config), config.smoothing)

    def __init__(self, group: JointGroupConfig, config: SmootherConfig, positions: np.ndarray, now: int) -> None:
        """Start at rest at `positions`."""
        self._period = 1 / config.rate
        self._lead_time = _get_lead_time(config)
        self._sends_trajectories = group.command.is_trajectory
        self._smoothing = config.smoothing
        self._unscaled_limits = Limits.from_group(group, positions)
        self._speed = 0.0
        self.limit_speed(config.speed)
        self.hold_positions(now, positions)
        self._tick_time = now

    def limit_speed(self, speed: float) -> None:
        """Scale the velocity limits by `speed`. A faster joint decelerates at once; the other limits are unchanged."""
        if speed == self._speed:
            return
        self._speed = speed
        self._limits = replace(self._unscaled_limits, velocity=speed * self._unscaled_limits.velocity)
        self._planner = Planner(self._limits)
        self._preview = PreviewController(self._limits, self._lead_time, self._smoothing)

    def advance_time(self, now: int, lag: int = 0) -> None:
        """Call before replanning. `lag` is the nanoseconds that the controller's clock lost since the last call.

        A driver that takes only positions is stationary during a late tick, so the motion is delayed rather than
        stepped. A clock that goes back does not rewind the motion either.
        """
        elapsed = now - self._tick_time
        progress = max(elapsed if self._sends_trajectories else min(elapsed, to_nanoseconds(2 * self._period)), 0)
        if delay := elapsed - progress + lag:
            self.motion = replace(self.motion, start=self.motion.start + delay)
        self._tick_time = now

    def follow_plan(self, plan: Chunk, now: int) -> None:
        """`plan` has only this group's joints. On a `PlanningError`, `motion` is unchanged and still safe."""
        limits = self._limits
        state = self.motion.sample_at(now)
        self._is_stopping = False
        jerk = self._preview.compute_jerk(state, plan, now)
        is_smooth = self._is_lead_within_limits(state, jerk)
        jerk = np.where(is_smooth, jerk, 0.0)
        end_state = np.where(is_smooth, integrate_jerk(state, jerk, self._lead_time), state)
        brake, is_brake_in_range = self._planner.plan_stop(end_state)
        is_smooth &= is_brake_in_range
        if is_smooth.all():
            self.motion = Motion(now, lambda time: integrate_jerk(state, jerk, time), self._lead_time, brake)
            return
        # The other joints are at a limit. They move time-optimally toward the plan's future position.
        target = np.clip(np.diagonal(plan.sample_at(now, limits.stopping_time / 2)), limits.lower, limits.upper)
        move, is_move_in_range = self._planner.plan_move(np.where(is_smooth, _create_rest_state(target), state), target)

        def sample_lead(time: float) -> np.ndarray:
            return np.where(is_smooth, integrate_jerk(state, jerk, time), move.at_time(time))

        brake, is_brake_in_range = self._planner.plan_stop(sample_lead(self._lead_time))
        if (is_move_in_range & is_brake_in_range).all():
            self.motion = Motion(now, sample_lead, self._lead_time, brake)

    def start_braking(self, now: int) -> None:
        if self._is_stopping:
            return
        self._is_stopping = True
        with suppress(PlanningError):
            brake, is_in_range = self._planner.plan_stop(self.motion.sample_at(now))
            if is_in_range.all():
                self.motion = Motion.from_trajectory(now, brake)

    def hold_positions(self, now: int, positions: np.ndarray | None) -> None:
        """Rest at `positions`, by default the current ones, without braking. Only for a robot that is at rest."""
        state = _create_rest_state(self.motion.sample_at(now)[0] if positions is None else positions)
        self.motion = Motion.from_trajectory(now, self._planner.plan_stop(state)[0])
        self._is_stopping = True

    def move_to(self, positions: np.ndarray, now: int) -> None:
        """Move to rest at `positions` as fast as the limits allow. Nothing changes if Ruckig finds no trajectory."""
        self.limit_speed(1.0)
        with suppress(PlanningError):
            target = np.clip(positions, self._limits.lower, self._limits.upper)
            trajectory, is_in_range = self._planner.plan_move(self.motion.sample_at(now), target)
            if is_in_range.all():
                self.motion = Motion.from_trajectory(now, trajectory)
                self._is_stopping = True

    def _is_lead_within_limits(self, state: np.ndarray, jerk: np.ndarray) -> np.ndarray:
        """(joints,) for a lead at constant `jerk`. A polynomial lies within the range of its Bezier control points."""
        limits = self._limits
        time = self._lead_time
        end = integrate_jerk(state, jerk, time)
        control_points = np.array([state[0] + state[1] * time / 3, end[0] - end[1] * time / 3, end[0]])
        settled_velocity = end[1] + end[2] * np.abs(end[2]) / (2 * limits.jerk)
        max_speed = np.abs([state[1] + state[2] * time / 2, end[1], settled_velocity]).max(axis=0)
        is_within_rate_limits = (max_speed <= limits.velocity) & (np.abs(end[2]) <= limits.acceleration)
        return limits.is_in_range(control_points) & is_within_rate_limits
