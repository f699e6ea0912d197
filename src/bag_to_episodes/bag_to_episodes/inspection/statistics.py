"""The contents and the timing of a bag's topics, without a robot file."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.message_types import FLOAT_ARRAY, JOINT_STATE, JOINT_TRAJECTORY, MULTI_DOF
from policy_core.errors import UnderstudyError
from policy_core.sensors.cameras import IMAGE_MESSAGE_TYPES
from policy_core.sensors.depth import decode_depth, is_depth
from policy_core.sensors.images import decode_image
from policy_core.stamps import SECOND, read_time

_POSITION_TYPES = JOINT_STATE, JOINT_TRAJECTORY, MULTI_DOF, FLOAT_ARRAY
_MAX_ARRAY_LENGTH = 100


class PositionTable(NamedTuple):
    """The messages of one topic that give the same set of joints."""

    joint_names: list[str]
    times: np.ndarray
    """(rows,) the receive time, plus a trajectory point's time_from_start."""
    stamps: np.ndarray
    """(rows,) the header stamps; `times` if any is zero."""
    positions: np.ndarray
    """(rows, joints)"""


@dataclass
class TopicStatistics:
    message_type: str
    receive_times: array[int] = field(default_factory=lambda: array("q"))
    stamps: array[int] = field(default_factory=lambda: array("q"))
    """Only for images and joint states."""
    is_nameless: bool = False
    """Its joints are then named joint_1, joint_2 and so on."""
    image_format: str = ""
    is_depth: bool = False
    joints_by_field: dict[str, set[str]] = field(default_factory=lambda: {"velocity": set(), "effort": set()})
    """The joints for which a `JointState` has had that field."""
    errors: list[str] = field(default_factory=list)
    """One per message that could not be read."""
    _rows: dict[tuple[str, ...], tuple[array[int], array[float]]] = field(default_factory=dict)

    def add_message(self, message: Any, receive_time: int) -> None:
        stamp = 0
        if self.message_type in (*IMAGE_MESSAGE_TYPES, JOINT_STATE):
            stamp = read_time(message.header.stamp)
            self.stamps.append(stamp)
        for field_name, joints in self.joints_by_field.items() if self.message_type == JOINT_STATE else []:
            joints.update(message.name[: len(getattr(message, field_name))])
        if self.message_type not in IMAGE_MESSAGE_TYPES:
            names, points = _read_points(self.message_type, message)
            for delay, row in points:
                if not len(names) and 0 < len(row) <= _MAX_ARRAY_LENGTH:
                    names = [f"joint_{index + 1}" for index in range(len(row))]
                    self.is_nameless = True
                if len(names) and len(row) == len(names):
                    times, values = self._rows.setdefault(tuple(names), (array("q"), array("d")))
                    times.extend((receive_time + delay, stamp))
                    values.extend(row.tolist())
        elif not self.image_format:
            self.is_depth = is_depth(message)
            height, width, *_ = (decode_depth if self.is_depth else decode_image)(message).shape
            encoding = getattr(message, "encoding", "") or getattr(message, "format", "?")
            self.image_format = f"{width}x{height} {encoding.strip()}"

    @property
    def is_usable(self) -> bool:
        return 2 * len(self.errors) < len(self.receive_times)

    @cached_property
    def tables(self) -> list[PositionTable]:
        """The longest first."""
        parts_by_joints = defaultdict(list)
        for names, (times, values) in self._rows.items():
            positions = np.reshape(values, (-1, len(names)))
            is_finite = np.isfinite(positions)
            columns = {name: index for index, name in enumerate(names) if is_finite[:, index].any()}
            rows = is_finite[:, list(columns.values())].all(axis=1)
            if columns and rows.any():
                parts_by_joints[frozenset(columns)].append((columns, np.reshape(times, (-1, 2))[rows], positions[rows]))
        tables = []
        for parts in sorted(parts_by_joints.values(), key=lambda parts: -sum(len(part[1]) for part in parts)):
            joints = list(parts[0][0])
            due_times, stamps = np.concatenate([part[1] for part in parts]).T
            positions = np.concatenate([rows[:, [columns[name] for name in joints]] for columns, _, rows in parts])
            order = np.argsort(due_times, kind="stable")
            tables.append(
                PositionTable(
                    joints, due_times[order], (stamps if stamps.all() else due_times)[order], positions[order]
                )
            )
        # Nameless arrays that differ from the most common length are malformed.
        return tables[:1] if self.is_nameless else tables

    @cached_property
    def joint_names(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.joint_names))

    def get_series(self, joint: str) -> tuple[np.ndarray, np.ndarray]:
        """One joint's times, in increasing order, and positions."""
        tables = [(times, rows[:, names.index(joint)]) for names, times, _, rows in self.tables if joint in names]
        times, values = map(np.concatenate, zip(*tables, strict=True))
        order = np.argsort(times, kind="stable")
        return times[order], values[order]

    @property
    def intervals(self) -> np.ndarray:
        """Nanoseconds between distinct stamps, if most messages have one; otherwise between receive times."""
        stamps = np.asarray(self.stamps)
        if 2 * np.count_nonzero(stamps) <= len(self.receive_times):
            return np.diff(np.unique(self.receive_times))
        # A message without a stamp is not a missing message.
        rows = np.flatnonzero(stamps)
        stamps = np.interp(range(rows[0], rows[-1] + 1), rows, stamps[rows] - stamps[rows[0]])
        return np.diff(np.unique(stamps))

    @property
    def rate(self) -> float:
        """In Hz, excluding gaps."""
        intervals = self.intervals
        return (
            float(SECOND / intervals[intervals <= 3 * np.quantile(intervals, 0.75)].mean()) if len(intervals) else 0.0
        )

    @property
    def delay(self) -> float | None:
        """Nanoseconds from stamp to receive time, including the offset between the two clocks."""
        stamps = np.asarray(self.stamps)
        if not stamps.any() or len(stamps) != len(self.receive_times):
            return None
        return float(np.median((np.asarray(self.receive_times) - stamps)[stamps != 0]))


def collect_topic_statistics(bag: Bag) -> dict[str, TopicStatistics]:
    topics = {name: TopicStatistics(topic.message_type) for name, topic in sorted(bag.topics.items())}
    for raw in bag.read_messages(topics):
        topic = topics[raw.topic]
        topic.receive_times.append(raw.receive_time)
        if topic.message_type in (*IMAGE_MESSAGE_TYPES, *_POSITION_TYPES):
            try:
                topic.add_message(bag.parse_message(raw), raw.receive_time)
            except UnderstudyError as error:
                topic.errors.append(str(error))
    return topics


def _read_points(message_type: str, message: Any) -> tuple[Sequence[str], list[tuple[int, np.ndarray]]]:
    """The joint names, and every point's delay in nanoseconds and positions.

    A `CommandInterface` cannot do this, since it needs the joint names that a draft has yet to find.
    """
    if message_type == JOINT_TRAJECTORY:
        return message.joint_names, [(read_time(point.time_from_start), point.positions) for point in message.points]
    if message_type == JOINT_STATE:
        return message.name, [(0, message.position)]
    return getattr(message, "dof_names", []), [(0, message.data if message_type == FLOAT_ARRAY else message.values)]
