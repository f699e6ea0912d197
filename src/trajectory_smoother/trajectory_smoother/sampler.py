"""Samples a group's motion into the setpoints that its driver takes."""

import numpy as np

from policy_core.commands.setpoints import Setpoints
from policy_core.robot.schema import JointGroupConfig
from policy_core.stamps import to_nanoseconds
from trajectory_smoother.control.controller_clock import ControllerClock
from trajectory_smoother.control.motion import Motion

_GOAL_PERIOD = 0.1
"""Seconds. Grippers take goals, not a stream: UFACTORY's driver starts two threads per goal."""
_GOAL_DEADBAND = 0.01
"""A fraction of the gripper's range."""


class SetpointSampler:
    def __init__(self, group: JointGroupConfig, clock: ControllerClock) -> None:
        self.is_at_rest = False
        """Whether the motion has ended, and needs no further sample."""
        self._group = group
        self._mode = group.command.interface.mode
        self._clock = clock
        self._joint_names = list(group.joints)
        self._last_goal: tuple[int, np.ndarray] | None = None

    def sample_motion(self, motion: Motion, now: int) -> Setpoints | None:
        """The caller must send the result, which is in the driver's units. None if no goal is due."""
        factor = self._group.command.factor
        self.is_at_rest = motion.get_remaining_time(now) <= 0
        if self._mode == "trajectory":
            times, states = motion.sample_knots(now)
            stamp = now if self._clock.uses_stamps else 0
            self._clock.record_send(now)
            return Setpoints(self._joint_names, stamp, times, states[:, 0] / factor, states[:, 1] / factor)
        positions = self._sample_goal(motion, now) if self._mode == "goal" else motion.sample_at(now)[0]
        return None if positions is None else Setpoints.from_positions(self._joint_names, now, positions / factor)

    def _sample_goal(self, motion: Motion, now: int) -> np.ndarray | None:
        """The position half a goal period ahead; None if the last goal is too recent, or within the deadband."""
        goal = motion.sample_at(now, _GOAL_PERIOD / 2)[0]
        if self._last_goal:
            send_time, last_goal = self._last_goal
            deadband = _GOAL_DEADBAND * np.ptp(self._group.get_limits("position"))
            if np.abs(goal - last_goal).max() < deadband or 0 <= now - send_time < to_nanoseconds(_GOAL_PERIOD):
                return None
        self._last_goal = now, goal
        return goal
