"""Detects a stream of stamped messages that is missing, stale or on another clock."""

from policy_core.robot.schema import RobotConfig
from policy_core.stamps import SECOND, to_nanoseconds
from policy_core.status import Condition, StatusCode

CLOCK_TOLERANCE = to_nanoseconds(0.1)
"""How far into the future a stamp may be: two machines' clocks never agree exactly."""


class StreamWatchdog:
    def __init__(self, topic: str, timeout: float, label: str = "") -> None:
        """`timeout` is in seconds. `label` replaces `topic` in messages. Stamps, and `now`, are in nanoseconds."""
        self.topic = topic
        self.label = label or topic
        self.stamp: int | None = None
        self._timeout = to_nanoseconds(timeout)
        self._rejection: Condition | None = None

    def accept_message(self, stamp: int, now: int) -> bool:
        """True for a message that is recent and newer than the previous one."""
        if self.stamp is not None and self.stamp > now + CLOCK_TOLERANCE:
            self.stamp = None  # the local clock went back, as when a bag loops
        if stamp > now + CLOCK_TOLERANCE:
            reason = f"is stamped {(stamp - now) / SECOND:.2f} s in the future; synchronize the clocks"
        elif stamp == self.stamp:
            reason = "repeats one stamp"
        elif stamp < now - self._timeout:
            reason = f"is stamped {(now - stamp) / SECOND:.2f} s in the past; check clocks and load"
        elif self.stamp is not None and stamp < self.stamp:
            reason = f"has stamps that went back {(self.stamp - stamp) / SECOND:.2f} s"
        else:
            self.stamp = stamp
            self._rejection = None
            return True
        self.reject_message(reason, StatusCode.STAMP_INVALID)
        return False

    def reject_message(self, reason: str, code: StatusCode = StatusCode.STREAM_INVALID) -> None:
        """Record why a message was unusable, for `get_condition` to report once the stream is stale."""
        self._rejection = Condition(code, self.topic, f"{self.label} {reason}")

    def is_fresh(self, now: int) -> bool:
        return self.stamp is not None and -CLOCK_TOLERANCE <= now - self.stamp <= self._timeout

    def get_condition(self, now: int) -> Condition | None:
        if self.is_fresh(now):
            return None
        if self._rejection:
            return self._rejection
        if self.stamp is None:
            return Condition(StatusCode.STREAM_MISSING, self.topic, f"no message on {self.label}")
        message = f"{self.label} has been silent for over {self._timeout / SECOND:g} s"
        return Condition(StatusCode.STREAM_STALE, self.topic, message)


def create_camera_watchdog(robot: RobotConfig, name: str, topic: str) -> StreamWatchdog:
    """`topic` is the resolved topic of camera `name`."""
    return StreamWatchdog(topic, robot.timeouts.camera, f"{topic} (camera {name})")
