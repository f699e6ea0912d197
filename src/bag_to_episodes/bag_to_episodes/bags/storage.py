"""One file of a bag. If its index is missing, the messages before the corruption are recovered."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from policy_core.errors import UnderstudyError


class Topic(NamedTuple):
    message_type: str
    is_ros1: bool
    message_count: int = 0
    definition: bytes = b""
    """The .msg text that the bag stores for `message_type`, if any."""


class Message(NamedTuple):
    topic: str
    receive_time: int
    data: bytes


def merge_topic(topics: dict[str, Topic], name: str, topic: Topic) -> None:
    """Add `topic` to `topics`, or add its message count to the existing entry."""
    existing = topics.get(name)
    topics[name] = existing._replace(message_count=existing.message_count + topic.message_count) if existing else topic


class Storage(ABC):
    """The libraries raise many exception types on invalid bytes, so any exception counts as corruption."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_truncated = False
        self.topics: dict[str, Topic] = {}
        self.time_range = 0, 0
        """The first and last receive time, in nanoseconds."""
        path.open("rb").close()  # a permission error is not corruption
        try:
            self._has_index = self._read_index()
        except Exception:
            self._has_index = False
            self.is_truncated = True
            self.topics = {}
        if not self._has_index:
            self._count_messages()

    @abstractmethod
    def _read_index(self) -> bool:
        """Set `topics` and `time_range`. Returns False for a complete file that was written without an index."""

    @abstractmethod
    def _read_indexed(self, topics: Collection[str]) -> Iterator[Message]: ...

    @abstractmethod
    def _scan_messages(self) -> Iterator[tuple[Topic, Message]]:
        """Every message, in the order written, without the index."""

    def read_messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Ends at corruption, and then sets `is_truncated`. Later calls yield no more of `topics` than this one."""
        remaining_counts = {name: topic.message_count for name, topic in self.topics.items() if name in topics}
        if self._has_index:
            messages = self._read_indexed(topics)
        else:
            messages = (message for _, message in self._scan_messages() if message.topic in topics)
        last_receive_time = self.time_range[0]
        try:
            while any(remaining_counts.values()):
                message = next(messages)
                if remaining_counts[message.topic]:
                    remaining_counts[message.topic] -= 1
                    last_receive_time = message.receive_time
                    yield message
        except Exception as error:
            if isinstance(error, OSError) and error.errno == errno.EIO:  # the disk has failed, not the file
                raise
        if any(remaining_counts.values()):
            self.is_truncated = True
            self.time_range = self.time_range[0], last_receive_time
            for name, count in remaining_counts.items():
                merge_topic(self.topics, name, self.topics[name]._replace(message_count=-count))

    def _count_messages(self) -> None:
        reason = ""
        try:
            for topic, message in self._scan_messages():
                self.time_range = self.time_range[0] if self.topics else message.receive_time, message.receive_time
                merge_topic(self.topics, message.topic, topic._replace(message_count=1))
        except UnderstudyError:
            raise
        except Exception as error:
            self.is_truncated = True
            reason = f" ({error})" if str(error) else ""
        if self.is_truncated and not self.topics:
            raise UnderstudyError(f"{self.path.name} is cut off or damaged before its first whole message{reason}")

    def _require_magic(self, magic: bytes, format_description: str) -> None:
        with self.path.open("rb") as file:
            if not magic.startswith(prefix := file.read(len(magic))):
                raise UnderstudyError(f"{self.path.name} is not {format_description}: it begins {prefix!r}")
