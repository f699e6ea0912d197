"""Reads a ROS 2 or ROS 1 bag. It needs message definitions from the bag only for nonstandard types."""

import shutil
import struct
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import zstandard

from bag_to_episodes.bags.bag_files import BagFiles, get_base_name, open_storage
from bag_to_episodes.bags.message_types import find_typestore
from bag_to_episodes.bags.sqlite_storage import find_write_ahead_log
from bag_to_episodes.bags.storage import Message, Storage, Topic, merge_topic
from policy_core.errors import UnderstudyError
from policy_core.files.cache import get_cache_directory


class Bag:
    """A context manager."""

    def __init__(self, files: BagFiles) -> None:
        self.topics: dict[str, Topic] = {}
        self._files = files
        self._storages: list[Storage] = []
        self._open_errors = [f"its metadata lists {name}, which is missing" for name in files.missing]

    @property
    def read_errors(self) -> list[str]:
        """Corruption inside an indexed file is known only after `read_messages` has reached it."""
        return self._open_errors + [
            f"{storage.path.name} is cut off or damaged; recovered its first {np.ptp(storage.time_range) / 1e9:.1f} s"
            for storage in self._storages
            if storage.is_truncated
        ]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for path in self._files.files:
                try:
                    self._storages.append(open_storage(self._get_readable_path(path, stack)))
                except (UnderstudyError, PermissionError) as error:
                    self._open_errors.append(str(error))
            if not self._storages:
                raise UnderstudyError("; ".join(self.read_errors))
            self._exit_stack = stack.pop_all()
        for storage in self._storages:
            for name, topic in storage.topics.items():
                merge_topic(self.topics, name, topic)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def _get_readable_path(self, path: Path, stack: ExitStack) -> Path:
        """`path`, or a decompressed or writable copy. The copy is in the cache, since /tmp may be in memory."""
        log_path = find_write_ahead_log(path)
        if path.suffix != ".zstd" and not log_path:
            return path
        parent = get_cache_directory("unpacked").parent
        parent.mkdir(parents=True, exist_ok=True)
        copy_path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent))) / get_base_name(path)
        if log_path:
            shutil.copyfile(log_path, copy_path.with_name(log_path.name))
            return shutil.copyfile(path, copy_path)
        try:
            with path.open("rb") as source, copy_path.open("wb") as target:
                zstandard.ZstdDecompressor().copy_stream(source, target)
        except zstandard.ZstdError as error:
            self._open_errors.append(f"{path.name} is damaged: {error}")
        return copy_path

    def read_messages(self, topics: Collection[str]) -> Iterator[Message]:
        """In the order received."""
        for storage in self._storages:
            for message in storage.read_messages(topics):
                # No CDR message begins with a zstd frame header.
                if message.data[:4] == zstandard.FRAME_HEADER and not self.topics[message.topic].is_ros1:
                    try:
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(message.data)
                    except zstandard.ZstdError:
                        data = b""  # `parse_message` reports it
                    message = message._replace(data=data)
                yield message

    def parse_message(self, message: Message) -> Any:
        topic = self.topics[message.topic]
        data = memoryview(message.data)
        typestore = find_typestore(topic.message_type, topic.is_ros1, topic.definition)
        codec = typestore.get_msgdef(topic.message_type)
        try:
            if topic.is_ros1:
                return codec.deserialize_ros1(data, 0, codec.cls, typestore)[0]
            # `Typestore.deserialize_cdr` rejects trailing bytes, which rclpy's `serialize_message` leaves.
            deserialize = codec.deserialize_cdr_le if data[1:2] == b"\x01" else codec.deserialize_cdr_be
            return deserialize(data[4:], 0, codec.cls, typestore)[0]
        except (struct.error, ValueError, IndexError, AssertionError) as error:
            raise UnderstudyError(f"the message is damaged: {error}") from None
