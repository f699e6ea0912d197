"""The topics that a recording of a robot contains."""

import functools
from typing import NamedTuple

from policy_core.robot.schema import RobotConfig, get_driver_topic

MARKER_TOPIC = "episode"
HOME_SERVICE = "smoother/home"
SOURCE_TOPIC = "smoother/source"
"""A latched `std_msgs/String`: the name of the command source that drives the robot, or empty."""
POLICY_SOURCE = "policy"
HOMING_SOURCE = "homing"
OPERATOR_SOURCE = "operator"
WAITING_SOURCE = "waiting"
"""The armed robot brakes for a handover, or holds its position until an operator takes control."""
TRANSPORT_SUFFIXES = "", "/compressedDepth", "/compressed"
"""What image_transport appends to a topic, from the least lossy to the most."""


class RecordedTopic(NamedTuple):
    topics: list[str]
    """Absolute names, any one of which is sufficient."""
    is_required: bool = True


def is_operator_source(name: str) -> bool:
    """Whether the value `name` of `SOURCE_TOPIC` is an intervention."""
    return name not in ("", POLICY_SOURCE, HOMING_SOURCE, WAITING_SOURCE)


def select_message_type(message_types: tuple[str, ...], topic: str) -> str:
    """The one of a sensor's `message_types` that a node subscribes to `topic` with."""
    return message_types[-1 if topic.endswith(TRANSPORT_SUFFIXES[1:]) else 0]


def _resolve_topic(namespace: str, driver_namespace: str, topic: str, *suffixes: str) -> list[str]:
    topic = get_driver_topic(topic, driver_namespace)
    if not topic.startswith("/"):
        topic = f"/{namespace.strip('/')}/{topic}".replace("//", "/")
    return [topic] if topic.endswith(TRANSPORT_SUFFIXES[1:]) else [topic, *(topic + suffix for suffix in suffixes)]


def list_camera_topics(robot: RobotConfig, namespace: str, driver_namespace: str) -> list[str]:
    """The names under which a recording may have the first camera."""
    return _resolve_topic(namespace, driver_namespace, next(iter(robot.cameras.values())).topic, "/compressed")


def list_recorded_topics(robot: RobotConfig, namespace: str, driver_namespace: str) -> list[RecordedTopic]:
    """`namespace` resolves relative topics. A non-empty `driver_namespace` is prefixed to every topic."""
    resolve_topic = functools.partial(_resolve_topic, namespace, driver_namespace)
    recorded = [RecordedTopic(resolve_topic(MARKER_TOPIC))]
    for group in robot.groups.values():
        state_topics = [name for driver in group.drivers for name in resolve_topic(driver.state.topic)]
        command_topics = [name for driver in group.drivers for name in resolve_topic(driver.command.recorded_topic)]
        recorded += [RecordedTopic(state_topics), RecordedTopic(command_topics, is_required=False)]
    for camera in robot.cameras.values():
        recorded.append(RecordedTopic(resolve_topic(camera.topic, "/compressed")))
        if camera.depth:
            recorded.append(RecordedTopic(resolve_topic(camera.depth, "/compressedDepth")))
    recorded += [RecordedTopic(resolve_topic(sensor.topic)) for sensor in robot.sensors.values()]
    recorded.append(RecordedTopic(resolve_topic(SOURCE_TOPIC), is_required=False))
    return recorded


def list_topic_names(entries: list[RecordedTopic]) -> list[str]:
    """Every name of `entries` once, as `ros2 bag record` takes them."""
    return list(dict.fromkeys(topic for entry in entries for topic in entry.topics))
