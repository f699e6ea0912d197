"""Measures the frames that best-effort cameras lose where the transport could not be configured for them."""

import functools
import threading
import time
from collections import defaultdict
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import Image

from policy_core.status import Condition, StatusCode, format_conditions
from policy_ros.endpoints import get_endpoint_id

_MAX_LOSS = 0.05
_DURATION = 2.5
"""Seconds per measurement."""


class FrameLossMonitor:
    """Measures every new best-effort publisher, in a thread, and repeats that while it loses frames.

    It counts the gaps in DDS's sequence numbers, so an irregular camera does not count as a lossy one.
    """

    def __init__(self, topics: list[str], transport_error: str) -> None:
        """`topics` are absolute. `transport_error` is from `check_udp_support`; if empty, nothing is measured."""
        self.conditions: list[Condition] = []
        self.is_measuring = False
        """True until the first result for the current publishers."""
        self._topics = topics
        self._transport_error = transport_error
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._monitor_publishers, daemon=True)
        if transport_error:
            self._thread.start()

    def format_status(self) -> str:
        """Why the cameras' frames cannot be relied on; empty if they can."""
        if self.is_measuring:
            return "measuring the frames that a best-effort camera loses"
        return format_conditions(self.conditions)

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()

    def _monitor_publishers(self) -> None:
        # A separate node and executor: EventsExecutor cannot pass a message's sequence number to a callback.
        node = Node("frame_loss_monitor", use_global_arguments=False, start_parameter_services=False)
        measured_publishers: dict[bytes, str] = {}
        while not self._closed.wait(0.1):
            publishers = {
                get_endpoint_id(endpoint): topic
                for topic in self._topics
                for endpoint in node.get_publishers_info_by_topic(topic)
                if endpoint.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
                and endpoint.topic_type == "sensor_msgs/msg/Image"
            }
            if publishers != measured_publishers or self.conditions:
                self.is_measuring = bool(publishers) and publishers != measured_publishers
                self.conditions = self._measure_loss(node, set(publishers.values())) if publishers else []
                self.is_measuring = False
                measured_publishers = publishers
        node.destroy_node()

    def _measure_loss(self, node: Node, topics: set[str]) -> list[Condition]:
        sequence_numbers: dict[str, list[int]] = defaultdict(list)

        def count_frame(topic: str, _: bytes, info: dict[str, Any]) -> None:
            sequence_numbers[topic].append(info["publication_sequence_number"] or 0)

        subscriptions = [
            node.create_subscription(
                Image, topic, functools.partial(count_frame, topic), qos_profile_sensor_data, raw=True
            )
            for topic in topics
        ]
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        deadline = time.monotonic() + _DURATION
        while time.monotonic() < deadline and not self._closed.is_set():
            executor.spin_once(0.1)
        executor.remove_node(node)
        executor.shutdown()
        for subscription in subscriptions:
            node.destroy_subscription(subscription)
        conditions = []
        for topic in sorted(topics):
            received = sequence_numbers[topic]
            fix = f"Set its driver's QoS to reliable, or fix the cause: {self._transport_error}"
            if len(received) < 2:
                message = f"{topic} is silent, or is best-effort and loses all its frames. {fix}"
                conditions.append(Condition(StatusCode.STREAM_MISSING, topic, message))
            elif (loss := 1 - len(received) / (max(received) - min(received) + 1)) > _MAX_LOSS:
                message = f"{topic} is best-effort and loses {loss:.0%} of its frames. {fix}"
                conditions.append(Condition(StatusCode.FRAMES_LOST, topic, message))
        return conditions
