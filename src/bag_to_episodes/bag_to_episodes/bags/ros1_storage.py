"""A ROS 1 .bag file, uncompressed or with bz2 or LZ4."""

import io
from collections.abc import Collection, Iterator
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, Reader, RecordType, decompressors, read_bytes, read_uint32

from bag_to_episodes.bags.storage import Message, Storage, Topic, merge_topic

_MAGIC = b"#ROSBAG V2.0\n"


class Ros1Storage(Storage):
    def _read_index(self) -> bool:
        with Reader(self.path) as reader:
            for connection in reader.connections:
                topic = Topic(connection.msgtype, True, connection.msgcount, connection.msgdef.data.encode())
                merge_topic(self.topics, connection.topic, topic)
            self.time_range = reader.start_time, reader.end_time
        return True

    def _read_indexed(self, topics: Collection[str]) -> Iterator[Message]:
        with Reader(self.path) as reader:
            if connections := [connection for connection in reader.connections if connection.topic in topics]:
                for connection, receive_time, data in reader.messages(connections):
                    yield Message(connection.topic, receive_time, data)

    def _scan_messages(self) -> Iterator[tuple[Topic, Message]]:
        self._require_magic(_MAGIC, "a ROS 1 bag of version 2.0")
        connections = {}
        with self.path.open("rb") as file:
            file.seek(len(_MAGIC))
            for header, data in _read_records(file, self.path.stat().st_size):
                if header.get_uint8("op") == RecordType.CONNECTION:
                    fields = Header.read(io.BytesIO(len(data).to_bytes(4, "little") + data))
                    message_type = fields.get_string("type").replace("/", "/msg/")
                    topic = Topic(message_type, True, 0, fields.get("message_definition", b""))
                    connections[header["conn"]] = header.get_string("topic"), topic
                elif header.get_uint8("op") == RecordType.MSGDATA:
                    name, topic = connections[header["conn"]]
                    yield topic, Message(name, header.get_time("time"), data)


def _read_records(file: BinaryIO, size: int) -> Iterator[tuple[Header, bytes]]:
    """A chunk is replaced by the records that it contains."""
    while file.tell() < size:
        header = Header.read(file)
        data = read_bytes(file, read_uint32(file))
        if header.get_uint8("op") == RecordType.CHUNK:
            data = decompressors[header.get_string("compression")](data)
            yield from _read_records(io.BytesIO(data), len(data))
        else:
            yield header, data
