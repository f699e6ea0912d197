"""Checks that `ros2 bag record` has subscribed to a robot's topics."""

from rclpy.node import Node

from policy_core.robot.schema import RobotConfig
from policy_core.robot.topics import SOURCE_TOPIC, list_recorded_topics, list_topic_names

_RECORDER_NODE = "rosbag2_recorder"


class RecorderMonitor:
    def __init__(self, node: Node, robot: RobotConfig, driver_namespace: str) -> None:
        self._node = node
        self._entries = list_recorded_topics(robot, node.get_namespace(), driver_namespace)
        self._source_topic = node.resolve_topic_name(SOURCE_TOPIC)
        self.topics = list_topic_names(self._entries)

    def format_missing_topics(self) -> str:
        """Those that an episode needs. With a smoother they include its source, which marks a policy's frames."""
        has_smoother = bool(self._node.count_publishers(self._source_topic))
        return ", ".join(
            entry.topics[0]
            for entry in self._entries
            if (entry.is_required or (has_smoother and any(map(self._node.count_publishers, entry.topics))))
            and not any(map(self._is_recorded, entry.topics))
        )

    def format_missing_commands(self) -> str:
        """The command topics that are not recorded."""
        return ", ".join(
            entry.topics[0]
            for entry in self._entries
            if not (
                entry.is_required or self._source_topic in entry.topics or any(map(self._is_recorded, entry.topics))
            )
        )

    def _is_recorded(self, topic: str) -> bool:
        subscriptions = self._node.get_subscriptions_info_by_topic(topic)
        has_recorder = any(endpoint.node_name == _RECORDER_NODE for endpoint in subscriptions)
        return has_recorder and bool(self._node.count_publishers(topic))
