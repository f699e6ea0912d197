"""The first pass over a bag, which stores everything but the pixels."""

import itertools
import zlib
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bag_to_episodes.alignment.bag_clock import BagClock
from bag_to_episodes.alignment.targets import RecordedCommand
from bag_to_episodes.alignment.time_series import TimeSeries
from bag_to_episodes.alignment.topics import RobotTopics, create_camera_sensor, find_topics
from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.message_types import JOINT_STATE
from bag_to_episodes.bags.storage import Message
from episode_io.dataset import EFFORT, VELOCITY, Stream
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.images import get_intact_signature
from policy_core.sensors.interface import Sensor, decode_vector
from policy_core.stamps import SECOND, read_header_stamp

_JOINT_STATE_FIELDS = {VELOCITY: "velocity", EFFORT: "effort"}


@dataclass
class CameraSeries:
    sensor: Sensor
    stamps: array[int] = field(default_factory=lambda: array("q"))
    message_indices: array[int] = field(default_factory=lambda: array("q"))
    """Every frame's index among its topic's messages."""
    checksums: array[int] = field(default_factory=lambda: array("q"))
    dropped_count: int = 0
    signature: object = None
    """Of the last message that was decoded. An intact message with the same signature is not decoded."""

    def add_message(self, stamp: int, message_index: int, message: Any) -> None:
        signature = get_intact_signature(message)
        if signature is None or signature != self.signature:
            self.sensor.decode_message(message)
            self.signature = signature
        if self.stamps and stamp <= self.stamps[-1]:
            self.dropped_count += 1
            return
        self.stamps.append(stamp)
        self.message_indices.append(message_index)
        self.checksums.append(zlib.crc32(message.data[:: len(message.data) // 1000 + 1].tobytes()))


@dataclass
class BagIndex:
    topics: RobotTopics
    cameras: dict[Stream, CameraSeries]
    sensors: dict[str, TimeSeries]
    """By sensor name."""
    states: dict[str, TimeSeries]
    """By group."""
    joint_features: dict[str, dict[str, TimeSeries]]
    """By feature key, then by group."""
    commands: dict[str, list[RecordedCommand]]
    """By group."""
    markers: list[tuple[int, str]] = field(default_factory=list)
    command_sources: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    checksums: array[int] = field(default_factory=lambda: array("q"))
    """The running CRC of the first state topic, after every message."""


def index_bag(bag: Bag, robot: RobotConfig, streams: list[Stream]) -> BagIndex:
    """The result's `topics.robot` is `robot` with the drivers that the bag contains."""
    return _BagIndexer(bag, find_topics(bag, robot, streams)).build_index()


def create_bag_clock(bag: Bag, reference_topic: str) -> BagClock:
    for raw in bag.read_messages([reference_topic]):
        try:
            stamp = read_header_stamp(bag.parse_message(raw))
        except UnderstudyError:
            continue  # `index_bag` reports it
        if stamp:
            return BagClock(reference_topic, stamp, raw.receive_time)
    return BagClock(reference_topic, 0, 0)


def _select_keys[Key](topics: dict[Key, str], topic: str) -> list[Key]:
    return [key for key, value in topics.items() if value == topic]


class _BagIndexer:
    def __init__(self, bag: Bag, topics: RobotTopics) -> None:
        self._bag = bag
        self._topics = topics
        self._groups = topics.robot.groups
        self._sensors = topics.robot.create_sensors()
        self._reference_topic = next(iter(topics.states.values()))
        self._clock = create_bag_clock(bag, self._reference_topic)
        self._index = BagIndex(
            topics,
            {stream: CameraSeries(create_camera_sensor(stream)) for stream in topics.cameras},
            {name: TimeSeries(len(sensor.get_feature_spec().names)) for name, sensor in self._sensors.items()},
            self._create_group_series(),
            {key: self._create_group_series() for key in _JOINT_STATE_FIELDS},
            {name: [] for name in self._groups},
        )
        self._nameless_topics: set[str] = set()

    def _create_group_series(self) -> dict[str, TimeSeries]:
        return {name: TimeSeries(len(group.joints)) for name, group in self._groups.items()}

    def build_index(self) -> BagIndex:
        topics = self._topics
        index = self._index
        names = [*topics.cameras.values(), *topics.sensors.values(), *topics.states.values(), *topics.commands.values()]
        counters = {topic: itertools.count() for topic in [*names, topics.markers, topics.command_source] if topic}
        errors_by_topic = defaultdict(list)
        checksum = 0
        for raw in self._bag.read_messages(counters):
            if raw.topic == self._reference_topic:
                checksum = zlib.crc32(raw.data, checksum)
                index.checksums.append(checksum)
            try:
                self._add_message(raw, next(counters[raw.topic]))
            except UnderstudyError as error:
                errors_by_topic[raw.topic].append(str(error))
        for topic, errors in errors_by_topic.items():
            reason = Counter(errors).most_common(1)[0][0]
            if 2 * len(errors) > next(counters[topic]):
                raise UnderstudyError(f"{topic}: {reason}")
            index.warnings.append(f"{self._format_topic(topic)}: dropped {len(errors)} invalid messages: {reason}")
        for topic in sorted(self._nameless_topics):
            index.warnings.append(f"{topic} has no joint names, so its positions are taken in the robot file's order")
        index.warnings += self._clock.collect_warnings()
        self._correct_clock_offsets()
        return index

    def _format_topic(self, topic: str) -> str:
        return topic + "".join(f" (camera {stream})" for stream in _select_keys(self._topics.cameras, topic))

    def _add_message(self, raw: Message, message_index: int) -> None:
        topics = self._topics
        message = self._bag.parse_message(raw)
        if raw.topic in (topics.markers, topics.command_source):
            events = self._index.markers if raw.topic == topics.markers else self._index.command_sources
            events.append((self._clock.convert_receive_time(raw.receive_time), message.data))
            return
        if group_names := _select_keys(topics.commands, raw.topic):
            self._add_missing_names(message, raw.topic, group_names)
            for name in group_names:
                self._add_command(name, message, raw)
            return
        if hasattr(message, "header"):
            stamp = self._clock.correct_stamp(raw.topic, read_header_stamp(message), raw.receive_time)
        else:
            stamp = self._clock.convert_receive_time(raw.receive_time)
        if stamp is None:
            return
        if group_names := _select_keys(topics.states, raw.topic):
            self._add_missing_names(message, raw.topic, group_names)
        for name in group_names:
            self._add_state(name, message, stamp)
        for stream in _select_keys(topics.cameras, raw.topic):
            self._index.cameras[stream].add_message(stamp, message_index, message)
        for name in _select_keys(topics.sensors, raw.topic):
            if (values := decode_vector(self._sensors[name], message)) is not None:
                self._index.sensors[name].add_row(stamp, values)

    def _add_missing_names(self, message: Any, topic: str, group_names: list[str]) -> None:
        """Give a JointState without names those of all the groups on its topic."""
        if self._bag.topics[topic].message_type != JOINT_STATE or len(message.name) or not len(message.position):
            return
        names = [joint for name in group_names for joint in self._groups[name].joints]
        if len(names) != len(message.position):
            raise UnderstudyError(f"it has no joint names, and {len(message.position)} values for {len(names)} joints")
        message.name = names
        self._nameless_topics.add(topic)

    def _add_state(self, name: str, message: Any, stamp: int) -> None:
        group = self._groups[name]
        self._index.states[name].add_row(
            stamp, group.select_joint_values(message.name, message.position) * group.state.factor
        )
        for key, field_name in _JOINT_STATE_FIELDS.items():
            if len(values := getattr(message, field_name)):
                factor = group.state.factor if key == VELOCITY else 1.0
                self._index.joint_features[key][name].add_row(
                    stamp, group.select_joint_values(message.name, values) * factor
                )

    def _add_command(self, name: str, message: Any, raw: Message) -> None:
        group = self._groups[name]
        setpoints = group.command.interface.decode_message(message, list(group.joints))
        if not len(setpoints.times):  # an empty trajectory cancels, and has no target
            return
        if len(setpoints.times) > 1 and (np.diff(setpoints.times) <= 0).any():
            raise UnderstudyError("the trajectory's times do not increase")
        if not setpoints.positions.size:
            if _has_only_derivatives(message):
                return
            raise UnderstudyError(f"it does not give one position for each of {len(setpoints.names)} joints")
        # A trajectory's stamp is its start, which may be later than when it was sent; zero means immediately.
        if setpoints.stamp and not group.command.is_trajectory:
            send_time = self._clock.correct_stamp(raw.topic, setpoints.stamp, raw.receive_time)
        else:
            send_time = self._clock.convert_receive_time(raw.receive_time)
        positions = np.array([group.select_joint_values(setpoints.names, row) for row in setpoints.positions])
        if send_time is not None and not np.isnan(positions).all():
            start = setpoints.stamp + self._clock.shift if setpoints.stamp else send_time
            stamps = start + np.rint(setpoints.times * SECOND).astype(np.int64)
            self._index.commands[name].append(RecordedCommand(send_time, stamps, positions * group.command.factor))

    def _correct_clock_offsets(self) -> None:
        topics = self._topics
        index = self._index
        max_delays = dict.fromkeys(topics.cameras.values(), topics.robot.timeouts.camera)
        max_delays |= {topic: topics.robot.sensors[name].timeout for name, topic in topics.sensors.items()}
        for topic, offset in self._clock.find_offsets(max_delays).items():
            for stream in _select_keys(topics.cameras, topic):
                np.asarray(index.cameras[stream].stamps)[:] -= offset
            for name in _select_keys(topics.sensors, topic):
                index.sensors[name].stamps[:] -= offset
            for name in _select_keys(topics.states, topic):
                for series_by_group in index.states, *index.joint_features.values():
                    series_by_group[name].stamps[:] -= offset
            for name in _select_keys(topics.commands, topic):
                index.commands[name] = [
                    RecordedCommand(send_time - offset, stamps - offset, positions)
                    for send_time, stamps, positions in index.commands[name]
                ]
            index.warnings.append(
                f"{self._format_topic(topic)}: its clock is {offset / SECOND:+.2f} s from that of "
                f"{self._reference_topic}. Its stamps were corrected by the receive times; synchronize the clocks"
            )


def _has_only_derivatives(message: Any) -> bool:
    """Whether a JointTrajectory or a JointState has no positions at all, as one for a velocity controller."""
    if hasattr(message, "points"):
        return not any(len(point.positions) for point in message.points)
    return hasattr(message, "position") and not len(message.position)
