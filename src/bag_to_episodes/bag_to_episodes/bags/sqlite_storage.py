"""A .db3 file."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from bag_to_episodes.bags.storage import Message, Storage, Topic, merge_topic


def find_write_ahead_log(path: Path) -> Path | None:
    """A killed recorder may leave its latest messages in this file. SQLite must write to the database to apply it."""
    log_path = path.with_name(f"{path.name}-wal")
    return log_path if log_path.is_file() and log_path.stat().st_size else None


def _read_topics(database: sqlite3.Connection) -> dict[int, tuple[str, Topic]]:
    """By topic id."""
    definitions: dict[str, bytes] = {}
    with suppress(sqlite3.DatabaseError):  # Humble's bags have no such table
        columns = "topic_type, CAST(encoded_message_definition AS BLOB)"
        definitions = dict(database.execute(f"SELECT {columns} FROM message_definitions WHERE encoding = 'ros2msg'"))
    return {
        topic_id: (name, Topic(message_type, False, 0, definitions.get(message_type, b"")))
        for topic_id, name, message_type in database.execute("SELECT id, name, type FROM topics")
    }


class SqliteStorage(Storage):
    """A database with a write-ahead log is modified, so it must be a copy."""

    def _connect_database(self) -> closing[sqlite3.Connection]:
        parameters = "" if find_write_ahead_log(self.path) else "?immutable=1"
        return closing(sqlite3.connect(self.path.absolute().as_uri() + parameters, uri=True))

    def _read_index(self) -> bool:
        with self._connect_database() as database:
            counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
            for topic_id, (name, topic) in _read_topics(database).items():
                merge_topic(self.topics, name, topic._replace(message_count=counts.get(topic_id, 0)))
            first, last = database.execute("SELECT min(timestamp), max(timestamp) FROM messages").fetchone()
        self.time_range = first or 0, last or 0
        return True

    def _read_indexed(self, topics: Collection[str]) -> Iterator[Message]:
        with self._connect_database() as database:
            names = {topic_id: name for topic_id, (name, _) in _read_topics(database).items() if name in topics}
            condition = f"topic_id IN ({','.join('?' * len(names))})"
            query = f"SELECT topic_id, timestamp, data FROM messages WHERE {condition} ORDER BY timestamp, id"
            for topic_id, receive_time, data in database.execute(query, list(names)):
                yield Message(names[topic_id], receive_time, data)

    def _scan_messages(self) -> Iterator[tuple[Topic, Message]]:
        self._require_magic(b"SQLite format 3", "an SQLite database")
        with self._connect_database() as database:
            database.execute("PRAGMA writable_schema = ON")  # or it rejects a file that is shorter than its header says
            topics = _read_topics(database)
            query = "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
            for topic_id, receive_time, data in database.execute(query):
                name, topic = topics[topic_id]
                yield topic, Message(name, receive_time, data)
