"""Finds a robot's drivers in the ROS graph."""

from typing import Any

from rclpy.node import Node

from policy_core.robot.schema import CommandConfig, DriverConfig, RobotConfig, get_driver_topic

HOLDER_NODE = "position_holder"
_OBSERVER_PREFIXES = HOLDER_NODE, "rosbag2_recorder", "_ros2cli", "rqt", "rviz", "plotjuggler", "foxglove_bridge"
"""Nodes that subscribe to a command topic without driving anything."""


def get_node_name(endpoint: Any) -> str:
    """The fully qualified name of the node that owns `endpoint`, a `TopicEndpointInfo`."""
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"


def find_subscribers(node: Node, topic: str) -> list[Any]:
    """The `TopicEndpointInfo` of every subscription to the absolute `topic` that may be a driver's."""
    subscribers = node.get_subscriptions_info_by_topic(topic)
    subscribers = [endpoint for endpoint in subscribers if not endpoint.node_name.startswith(_OBSERVER_PREFIXES)]
    # A ros2_control controller subscribes under the topic's parent name, and then any other subscriber only observes.
    controllers = [endpoint for endpoint in subscribers if get_node_name(endpoint) == topic.rpartition("/")[0]]
    return controllers or subscribers


def has_receiver(node: Node, command: CommandConfig, namespace: str) -> bool:
    topic = node.resolve_topic_name(get_driver_topic(command.topic, namespace))
    if command.is_action:
        return bool(node.count_services(f"{topic}/_action/send_goal"))
    return bool(find_subscribers(node, topic))


def find_drivers(node: Node, robot: RobotConfig, namespace: str) -> dict[str, DriverConfig]:
    """For every group with alternatives, the first driver that publishes its state; preferably one that takes commands.

    A group is left out if none of its drivers publishes a state.
    """
    drivers = {}
    for name, group in robot.groups.items():
        candidates = [
            driver
            for driver in (group.drivers if group.alternatives else ())
            if node.count_publishers(node.resolve_topic_name(get_driver_topic(driver.state.topic, namespace)))
        ]
        if candidates:
            drivers[name] = max(candidates, key=lambda driver: has_receiver(node, driver.command, namespace))
    return drivers
