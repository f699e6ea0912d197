"""Quality-of-service profiles."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

RELIABLE_LATEST = QoSProfile(depth=1)
"""For observations, chunks and commands, which are never queued."""

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

BEST_EFFORT_QUEUED = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Matches any publisher. It has a queue because one topic may carry several drivers' joints."""

BEST_EFFORT_LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For monitors, which must never block a publisher."""
