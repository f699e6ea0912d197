"""Stamps are integer nanoseconds everywhere, since a float cannot hold a wall-clock stamp exactly."""

from typing import Any

SECOND = 1_000_000_000


def to_nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


def read_time(time: Any) -> int:
    """The nanoseconds in a `builtin_interfaces` Time or Duration, from rclpy or from a bag."""
    return int(time.sec) * SECOND + int(time.nanosec)


def read_header_stamp(message: Any) -> int:
    """The stamp in the header of `message`; 0 if its type has no header."""
    return read_time(message.header.stamp) if hasattr(message, "header") else 0


def compute_max_gap(period: float) -> float:
    """The longest interval between messages that an episode may span. Both are in nanoseconds."""
    return max(SECOND / 5, 2.5 * period)
