"""Requires a command topic to have a driver, the same one throughout a motion, and no other publisher."""

from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher

from policy_core.robot.schema import CommandConfig, RobotConfig
from policy_core.status import Condition, StatusCode
from policy_ros.drivers import find_subscribers, get_node_name
from policy_ros.endpoints import check_publishers, check_subscribers, get_endpoint_id


class EndpointMonitor:
    def __init__(self, node: Node, publisher: Publisher, robot: RobotConfig, command: CommandConfig) -> None:
        self.subscribers: list[Any] = []
        """The `TopicEndpointInfo` of every subscriber that can receive commands. It is fixed during a motion."""
        self.has_lost_driver = False
        self._node = node
        self._publisher = publisher
        self._topic = publisher.topic_name
        self._robot = robot
        self._command = command
        self._matched_count = self._publisher.get_subscription_count()

    @property
    def has_changed(self) -> bool:
        return self._publisher.get_subscription_count() != self._matched_count

    def poll_conditions(self, is_idle: bool) -> list[Condition]:
        self._matched_count = self._publisher.get_subscription_count()
        smoother_name = self._node.get_fully_qualified_name()
        conflict = check_publishers(self._node, self._topic, self._command, self._robot, smoother_name)
        return list(filter(None, [conflict, None if self._command.is_action else self._check_driver(is_idle)]))

    def _check_driver(self, is_idle: bool) -> Condition | None:
        subscribers = find_subscribers(self._node, self._topic)
        drivers = [
            endpoint for endpoint in subscribers if not check_subscribers([endpoint], self._topic, self._command)
        ]
        if drivers and not self._matched_count:  # the graph can list a subscriber before the publisher has matched it
            subscribers = []
            drivers = []
        if is_idle:
            self.subscribers = drivers
        self.has_lost_driver = not is_idle and (self.has_lost_driver or _has_restarted(self.subscribers, drivers))
        if self.has_lost_driver:
            message = f"the driver that subscribed to {self._topic} stopped or restarted"
            return Condition(StatusCode.DRIVER_UNAVAILABLE, self._topic, message)
        return check_subscribers(subscribers, self._topic, self._command)


def _has_restarted(previous: list[Any], current: list[Any]) -> bool:
    """Whether every subscriber is gone, or one has a new id. A crashed node stays in the graph for many seconds."""
    previous_ids = set(map(get_endpoint_id, previous))
    new_names = [get_node_name(endpoint) for endpoint in current if get_endpoint_id(endpoint) not in previous_ids]
    return len(new_names) == len(current) or any(get_node_name(endpoint) in new_names for endpoint in previous)
