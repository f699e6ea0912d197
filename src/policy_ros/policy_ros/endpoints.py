"""Inspects a topic's publishers and subscribers. An endpoint is a `TopicEndpointInfo`, and topics are absolute."""

from collections.abc import Collection
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from policy_core.robot.schema import CommandConfig, RobotConfig
from policy_core.status import Condition, StatusCode
from policy_ros.drivers import HOLDER_NODE, get_node_name


def get_endpoint_id(endpoint: Any) -> bytes:
    """The DDS identifier, which changes when the endpoint's node restarts."""
    return bytes(endpoint.endpoint_gid)


def find_publishers(node: Node, topic: str, message_types: Collection[str]) -> tuple[str, list[Any]]:
    """`topic`, or else `topic/compressed`, with its publishers of `message_types`.

    If neither has any, the publishers are those of other types, for the caller to report.
    """
    mismatched: tuple[str, list[Any]] | None = None
    for candidate in topic, f"{topic}/compressed":
        publishers = node.get_publishers_info_by_topic(candidate)
        if matching := [endpoint for endpoint in publishers if endpoint.topic_type in message_types]:
            return candidate, matching
        if publishers and not mismatched:
            mismatched = candidate, publishers
    return mismatched or (topic, [])


def match_reliability(publishers: list[Any]) -> ReliabilityPolicy:
    """Only a reliable subscriber receives every large message, but it does not match a best-effort publisher."""
    is_reliable = all(endpoint.qos_profile.reliability == ReliabilityPolicy.RELIABLE for endpoint in publishers)
    return ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT


def check_publishers(
    node: Node, topic: str, command: CommandConfig, robot: RobotConfig, smoother_name: str
) -> Condition | None:
    """Report the publishers on `command`'s `topic` other than the smoother with the qualified name `smoother_name`."""
    publishers = node.get_publishers_info_by_topic(topic)
    names = [get_node_name(endpoint) for endpoint in publishers if not endpoint.node_name.startswith(HOLDER_NODE)]
    # The smoother has one publisher per group. Any more by its name belong to a second smoother.
    if names.count(smoother_name) <= sum(group.command.topic == command.topic for group in robot.groups.values()):
        names = [name for name in names if name != smoother_name]
    if not names:
        return None
    message = f"{', '.join(sorted(set(names)))} also publishes commands on {topic}"
    return Condition(StatusCode.COMMAND_CONFLICT, topic, message)


def check_subscribers(subscribers: list[Any], topic: str, command: CommandConfig) -> Condition | None:
    """Require at least one of `subscribers` to be able to receive `command`'s messages."""
    if not subscribers:
        return Condition(StatusCode.DRIVER_UNAVAILABLE, topic, f"no driver subscribes to {topic}")
    matching = [endpoint for endpoint in subscribers if endpoint.topic_type == command.message_type]
    if not matching:
        message = f"the driver takes {subscribers[0].topic_type} on {topic}; check command.type"
    elif all(endpoint.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for endpoint in matching):
        message = f"the driver requests transient-local durability on {topic}, so it receives no commands"
    else:
        return None
    return Condition(StatusCode.DRIVER_MISMATCH, topic, message)
