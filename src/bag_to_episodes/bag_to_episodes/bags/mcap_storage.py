"""An .mcap file."""

from collections.abc import Collection, Iterator

from mcap import records
from mcap.reader import NonSeekingReader, SeekingReader

from bag_to_episodes.bags.storage import Message, Storage, Topic, merge_topic


def _create_topic(schema: records.Schema | None, channel: records.Channel, message_count: int = 0) -> Topic:
    name = schema.name if schema else "unknown"
    definition = schema.data if schema and schema.encoding in ("ros1msg", "ros2msg") else b""
    encoding = channel.message_encoding
    if encoding == "ros1":
        return Topic(name.replace("/", "/msg/"), True, message_count, definition)
    return Topic(name if encoding == "cdr" else f"{name} in {encoding}", False, message_count, definition)


class McapStorage(Storage):
    def _read_index(self) -> bool:
        with self.path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes and summary.channels):
            return False
        counts = summary.statistics.channel_message_counts
        self.time_range = summary.statistics.message_start_time, summary.statistics.message_end_time
        for channel in summary.channels.values():
            topic = _create_topic(summary.schemas.get(channel.schema_id), channel, counts.get(channel.id, 0))
            merge_topic(self.topics, channel.topic, topic)
        return bool(counts)

    def _read_indexed(self, topics: Collection[str]) -> Iterator[Message]:
        with self.path.open("rb") as file:
            for _, channel, message in SeekingReader(file, validate_crcs=True).iter_messages(topics):
                yield Message(channel.topic, message.log_time, message.data)

    def _scan_messages(self) -> Iterator[tuple[Topic, Message]]:
        self._require_magic(b"\x89MCAP", "an mcap file")
        with self.path.open("rb") as file:
            reader = NonSeekingReader(file, validate_crcs=True)
            for schema, channel, message in reader.iter_messages(log_time_order=False):
                yield _create_topic(schema, channel), Message(channel.topic, message.log_time, message.data)
