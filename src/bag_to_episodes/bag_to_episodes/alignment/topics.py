"""Finds a robot's streams among a bag's topics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.message_types import JOINT_STATE, STRING
from episode_io.dataset import Stream
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import SIM_NAMESPACE, DriverConfig, JointGroupConfig, RobotConfig, get_driver_topic
from policy_core.robot.topics import MARKER_TOPIC, SOURCE_TOPIC, TRANSPORT_SUFFIXES
from policy_core.sensors.interface import Sensor, create_sensor


@dataclass(frozen=True)
class RobotTopics:
    """The topics are spelled as in the bag."""

    robot: RobotConfig
    """With every group bound to the driver that the bag contains."""
    is_simulated: bool
    cameras: dict[Stream, str]
    sensors: dict[str, str]
    """By sensor name."""
    states: dict[str, str]
    """By group."""
    commands: dict[str, str]
    """By group, for the groups whose commands were recorded."""
    markers: str | None
    command_source: str | None


def create_camera_sensor(stream: Stream) -> Sensor:
    return create_sensor("depth" if stream.is_depth else "color", stream.camera)


class _TopicResolver:
    def __init__(self, bag: Bag, robot: RobotConfig) -> None:
        self._bag = bag
        self.bag_names = {"/" + name.lstrip("/"): name for name, topic in bag.topics.items() if topic.message_count}
        """The bag's spelling of every absolute name that has messages."""
        self.missing_topics: list[str] = []
        state_topics = ["/" + driver.state.topic.lstrip("/") for driver in next(iter(robot.groups.values())).drivers]
        present_topics = [topic for topic in state_topics if topic in self.bag_names]
        self.is_simulated = not present_topics and any(
            SIM_NAMESPACE + topic in self.bag_names for topic in state_topics
        )
        # A relative topic may have been recorded in a namespace.
        namespaces = [
            name.removesuffix(topic)
            for topic in present_topics[:1] or state_topics
            for name in self.bag_names
            if name.endswith(topic)
        ]
        self._namespace = namespaces[0] if len(namespaces) == 1 else ""

    def _resolve_name(self, topic: str) -> str:
        topic = get_driver_topic(topic, SIM_NAMESPACE if self.is_simulated else "")
        return topic if topic.startswith("/") else f"{self._namespace}/{topic}"

    def get_type(self, topic: str) -> str:
        name = self.bag_names.get(self._resolve_name(topic))
        return self._bag.topics[name].message_type if name else ""

    def find_topic(self, topic: str, message_types: Sequence[str], is_required: bool = True) -> str:
        """Returns "" if the bag has no message on `topic`."""
        topic = self._resolve_name(topic)
        name = next(filter(None, (self.bag_names.get(topic + suffix) for suffix in TRANSPORT_SUFFIXES)), "")
        if name and self._bag.topics[name].message_type not in message_types:
            raise UnderstudyError(
                f"{name} is a {self._bag.topics[name].message_type}; expected {' or '.join(message_types)}"
            )
        if is_required and not name:
            self.missing_topics.append(topic)
        return name

    def find_string_topic(self, topic: str) -> str | None:
        """`topic` is relative. If all of a robot's topics are absolute, they do not show its nodes' namespace."""
        candidates = [self.find_topic(name, [STRING], is_required=False) for name in (topic, f"/{topic}")]
        candidates += [
            bag_name
            for name, bag_name in self.bag_names.items()
            if name.endswith(f"/{topic}") and self._bag.topics[bag_name].message_type == STRING
        ]
        return next(filter(None, candidates), None)


def find_topics(bag: Bag, robot: RobotConfig, streams: list[Stream]) -> RobotTopics:
    resolver = _TopicResolver(bag, robot)
    robot = robot.select_drivers(
        {name: _select_driver(name, group, resolver.get_type) for name, group in robot.groups.items()}
    )
    cameras = {}
    for stream in streams:
        topic = getattr(robot.cameras[stream.camera], "depth" if stream.is_depth else "topic")
        cameras[stream] = resolver.find_topic(topic, create_camera_sensor(stream).message_types)
    states = {name: resolver.find_topic(group.state.topic, [JOINT_STATE]) for name, group in robot.groups.items()}
    sensors = {
        name: resolver.find_topic(robot.sensors[name].topic, sensor.message_types)
        for name, sensor in robot.create_sensors().items()
    }
    if resolver.missing_topics:
        missing_topics = ", ".join(dict.fromkeys(resolver.missing_topics))
        bag_topics = ", ".join(sorted(resolver.bag_names)) or "no messages"
        is_depth_missing = any(stream.is_depth and not cameras[stream] for stream in streams)
        hint = ". To omit depth, pass --leave-out depth" if is_depth_missing else ""
        raise UnderstudyError(f"no messages on {missing_topics}. The bag holds {bag_topics}{hint}")
    commands = {
        name: topic
        for name, group in robot.groups.items()
        if (topic := resolver.find_topic(group.command.recorded_topic, [group.command.message_type], is_required=False))
    }
    markers = resolver.find_string_topic(MARKER_TOPIC)
    command_source = resolver.find_string_topic(SOURCE_TOPIC)
    return RobotTopics(robot, resolver.is_simulated, cameras, sensors, states, commands, markers, command_source)


def _select_driver(name: str, group: JointGroupConfig, get_type: Callable[[str], str]) -> DriverConfig:
    """The first driver with states and commands in the bag, or else the first with states, as on the live robot.

    `get_type` gives a topic's message type, or "" if the bag has no message on it.
    """
    with_state = [driver for driver in group.drivers if get_type(driver.state.topic)]
    if not with_state:
        if group.alternatives:
            topics = ", ".join(dict.fromkeys(driver.state.topic for driver in group.drivers))
            raise UnderstudyError(f"no messages on any state topic of group {name}: {topics}")
        return group.drivers[0]
    with_command = [
        driver for driver in with_state if get_type(driver.command.recorded_topic) == driver.command.message_type
    ]
    return (with_command or with_state)[0]
