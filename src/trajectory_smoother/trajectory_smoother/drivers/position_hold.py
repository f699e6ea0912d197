"""The positions to keep sending to a driver that releases its motors without commands."""

from collections import deque

import numpy as np

from policy_core.robot.schema import JointGroupConfig
from policy_core.stamps import to_nanoseconds

_START_DELAY = to_nanoseconds(0.05)
"""The hold starts this long after the end of the smoother's last command."""


class PositionHold:
    """All positions are (joints,), in the units of the driver's commands."""

    def __init__(self, group: JointGroupConfig) -> None:
        self.is_active = False
        self._tolerances = group.get_tolerances("max_tracking_error") / group.command.factor
        self._target: np.ndarray | None = None
        self._start_time = 0
        self._recent_commands: deque[bytes] = deque(maxlen=1000)

    def record_command(self, positions: np.ndarray, end_time: int) -> None:
        """The smoother has sent a command that reaches `positions` at `end_time`."""
        self.is_active = True
        self._target = positions
        self._start_time = end_time + _START_DELAY
        self._recent_commands.append(positions.tobytes())

    def observe_command(self, positions: np.ndarray) -> None:
        """A command that neither the smoother nor the hold sent means that another node has taken over."""
        if positions.tobytes() not in self._recent_commands:
            self.is_active = False

    def update_target(self, measured: np.ndarray, now: int) -> np.ndarray | None:
        """The positions to send now, if any. `measured` is NaN for a joint whose state is stale."""
        if not self.is_active or now < self._start_time:
            return None
        if np.isnan(measured).any():
            self._target = None  # the driver may have stopped, and the arm may be moved before it returns
            return None
        # A joint that was moved manually is held where it is. A smaller error is the sag under gravity.
        if self._target is None:
            self._target = measured
        elif (np.abs(measured - self._target) > self._tolerances).any():
            self._target = np.where(np.isfinite(self._tolerances), measured, self._target)
        self._recent_commands.append(self._target.tobytes())
        return self._target
