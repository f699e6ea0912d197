"""The clock of a `joint_trajectory_controller`, as its `controller_state` reports it.

The controller replaces its trajectory with each new one, and samples that at the time since its stamp. So a trajectory
that arrives late, or one that follows a trajectory which speed scaling has slowed, makes the reference jump. Therefore:

- A trajectory is sent only once the previous one has started. If delivery stalls, the controller runs that one to its
  stop, with at most one more in transit.
- The group's motion runs on the controller's scaled clock, so each trajectory starts where the previous one then is.
"""

from collections import deque
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from policy_core.stamps import SECOND, to_nanoseconds

MAX_LATENCY = to_nanoseconds(0.1)
MAX_SUSTAINED_LATENCY = to_nanoseconds(0.05)
"""For three trajectories in a row. A trajectory starts to brake this long after its stamp."""
_TIME_TOLERANCE = to_nanoseconds(0.001)


@dataclass(frozen=True)
class ControllerState:
    stamp: int
    trajectory_time: int
    """Nanoseconds into the active trajectory. Always 0 from a controller that does not report it."""
    speed_factor: float
    output: np.ndarray | None = None
    """(joints,) the positions commanded to the hardware, in the robot file's units."""


@dataclass(frozen=True)
class _Trajectory:
    send_time: int
    clock_time: int
    is_stamped: bool


class ControllerClock:
    """Without any `update_state` call it runs at real time, and never withholds a command."""

    def __init__(self) -> None:
        self.speed_factor = 1.0
        self.state: ControllerState | None = None
        self.receive_time = 0
        self._reports_time = False
        self._lag = 0
        self._lag_time = 0
        self._latencies: deque[int] = deque(maxlen=9)
        self._pending: _Trajectory | None = None
        self._active: _Trajectory | None = None

    def reset(self) -> None:
        """Discard the trajectories of an earlier motion."""
        self._latencies.clear()
        self._pending = None
        self._active = None

    @property
    def is_pending(self) -> bool:
        """Whether a trajectory has been sent, and has not started yet."""
        return self._pending is not None

    @property
    def needs_probe(self) -> bool:
        """Whether delivery is unverified, or was slow. The next trajectory must then only continue to a stop."""
        return self._reports_time and (not self._active or self._latencies[-1] > MAX_SUSTAINED_LATENCY)

    @property
    def uses_stamps(self) -> bool:
        """Latency jitter shifts a stamped trajectory by `1 - speed_factor` of it, an unstamped one by the rest."""
        return self.speed_factor >= 0.5

    def get_lag(self, now: int) -> int:
        """The nanoseconds that the controller's clock has lost to speed scaling, in total."""
        return self._lag + round((1 - self.speed_factor) * (now - self._lag_time))

    def is_ready(self, now: int, period: float) -> bool:
        """Whether a trajectory may be sent. `period` is their interval, in seconds of the controller's clock."""
        if self._pending:
            return False
        if not self._active or self.speed_factor in (0, 1):
            return True
        return now - self.get_lag(now) - self._active.clock_time >= to_nanoseconds(0.9 * period)

    def record_send(self, now: int) -> None:
        if self._reports_time:
            self._pending = _Trajectory(now, now - self.get_lag(now), self.uses_stamps)

    def update_state(self, state: ControllerState, now: int) -> None:
        if self._pending and self.state and _has_started(self._pending, self.state, state):
            self._latencies.append(state.stamp - self._pending.send_time)
            self._active = self._pending
            self._pending = None
        is_scaled = self.speed_factor != 1 or state.speed_factor != 1
        self._lag = self.get_lag(now)
        self._lag_time = now
        self.speed_factor = state.speed_factor
        self.state = state
        self.receive_time = now
        self._reports_time |= state.trajectory_time != 0
        if is_scaled and self._active and not self._pending:
            # During the next trajectory's latency, the active one advances by speed_factor of it. The next one then
            # starts at the whole latency if it is stamped, and at 0 if it is not.
            offset = (self.speed_factor - self.uses_stamps) * median_low(self._latencies)
            elapsed = state.trajectory_time + self.speed_factor * (now - state.stamp) + offset
            self._lag = now - self._active.clock_time - round(elapsed)

    def get_excess_latency(self) -> float | None:
        """The delivery latency in seconds, if it is above `MAX_LATENCY` or has stayed above `MAX_SUSTAINED_LATENCY`."""
        latencies = list(self._latencies)[-3:]
        if len(latencies) == 3 and min(latencies) > MAX_SUSTAINED_LATENCY:
            return min(latencies) / SECOND
        if self._pending and self.state:
            latencies.append(self.state.stamp - self._pending.send_time)
        return max(latencies) / SECOND if max(latencies, default=0) > MAX_LATENCY else None


def _has_started(trajectory: _Trajectory, previous: ControllerState, state: ControllerState) -> bool:
    """Whether the controller started `trajectory` after `previous`, and no later than `state`."""
    if not trajectory.is_stamped:
        return state.trajectory_time == 0 or state.trajectory_time < previous.trajectory_time
    offset = state.stamp - state.trajectory_time - trajectory.send_time
    continuation = previous.trajectory_time + state.speed_factor * (state.stamp - previous.stamp)
    # The offset is exactly 0 in the controller's first cycle, but that cycle's state can be lost.
    return offset == 0 or (offset > -_TIME_TOLERANCE and abs(state.trajectory_time - continuation) > _TIME_TOLERANCE)
