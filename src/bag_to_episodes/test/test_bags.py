import shutil
import sqlite3

import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2

import fixtures
from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.bag_files import find_bags
from bag_to_episodes.bags.message_types import get_ros1_typestore, get_ros2_typestore
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from policy_core.errors import UnderstudyError
from policy_core.sensors.depth import decode_depth
from policy_core.sensors.images import decode_image

with Bag(find_bags(fixtures.write_bag(fixtures.TEMP_DIRECTORY / "original"))[0]) as original:
    MESSAGES = [
        (original.topics[message.topic].message_type, *message) for message in original.read_messages(original.topics)
    ]
convert_sources([fixtures.TEMP_DIRECTORY / "original"], fixtures.create_robot(), fixtures.TEMP_DIRECTORY / "expected")
(EXPECTED,) = read_dataset(fixtures.TEMP_DIRECTORY / "expected").episodes


def write_messages(writer, messages, typestore, translate=lambda data, _: data):
    with writer:
        topics = {topic: message_type for message_type, topic, _, _ in messages}
        connections = {
            topic: writer.add_connection(topic, message_type, typestore=typestore)
            for topic, message_type in topics.items()
        }
        for message_type, topic, receive_time, data in messages:
            writer.write(connections[topic], receive_time, translate(data, message_type))


def write_ros2_bag(path, storage, mode=None):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if mode:
        writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    write_messages(writer, MESSAGES, get_ros2_typestore())


def write_ros1_bag(path, compression=None, messages=MESSAGES):
    path.parent.mkdir(exist_ok=True)
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 50_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    write_messages(writer, messages, get_ros1_typestore(), get_ros2_typestore().cdr_to_ros1)


def write_mcap(path, messages=MESSAGES, **options):
    """With no definitions, and with a nonstandard type."""
    path.parent.mkdir(exist_ok=True)
    writer = McapWriter(str(path), chunk_size=50_000, **options)
    channels = {}
    writer.start("ros2")
    for message_type, topic, receive_time, data in [("acme/msg/Odd", "/odd", messages[0][2], b"?"), *messages]:
        if topic not in channels:
            channels[topic] = writer.register_channel(
                topic, "cdr", writer.register_schema(message_type, "unknown", b"")
            )
        writer.add_message(channels[topic], receive_time, bytes(data), receive_time)
    writer.finish()


def write_bag_with_log(path):
    """As a killed recorder leaves it: every message is still in the write-ahead log."""
    write_ros2_bag(path.with_name("live"), "SQLITE3")
    database = sqlite3.connect(next(path.with_name("live").glob("*.db3")))
    database.executescript("CREATE TABLE old AS SELECT * FROM messages; DELETE FROM messages; PRAGMA journal_mode=WAL;")
    database.executescript("PRAGMA wal_autocheckpoint=0; INSERT INTO messages SELECT * FROM old;")
    shutil.copytree(path.with_name("live"), path)
    database.close()


HALVES = list(enumerate((MESSAGES[:400], MESSAGES[400:])))
STORAGES = {
    "sqlite3": lambda path: write_ros2_bag(path, "SQLITE3"),
    "sqlite3, file compressed": lambda path: write_ros2_bag(path, "SQLITE3", "FILE"),
    "sqlite3, message compressed": lambda path: write_ros2_bag(path, "SQLITE3", "MESSAGE"),
    "sqlite3 with a log": write_bag_with_log,
    "mcap, file compressed": lambda path: write_ros2_bag(path, "MCAP", "FILE"),
    "mcap, message compressed": lambda path: write_ros2_bag(path, "MCAP", "MESSAGE"),
    "mcap without definitions": lambda path: write_mcap(path / "a.mcap"),
    "mcap without chunks": lambda path: write_mcap(path / "a.mcap", use_chunking=False),
    "mcap, split": lambda path: [write_mcap(path / f"x_{n}.mcap", half) for n, half in HALVES],
    "ros1": lambda path: write_ros1_bag(path / "a.bag"),
    "ros1, bz2": lambda path: write_ros1_bag(path / "a.bag", "BZ2"),
    "ros1, lz4, split": lambda path: [
        write_ros1_bag(path / f"a_2026-01-0{n}_{n + 9}.bag", "LZ4", half) for n, half in HALVES
    ],
}


@pytest.mark.parametrize("metadata", [True, False], ids=["", "no metadata"])
@pytest.mark.parametrize("storage", STORAGES)
def test_every_bag_storage_gives_the_same_episode(tmp_path, storage, metadata):
    STORAGES[storage](tmp_path / "bag")
    bag = (tmp_path / "bag").rename(tmp_path / "녹화 #1 100%?")
    if not metadata:
        (bag / "metadata.yaml").unlink(missing_ok=True)
    assert not convert_sources([bag], fixtures.create_robot(), tmp_path / "données")["problems"]
    (episode,) = read_dataset(tmp_path / "données").episodes
    assert episode.fingerprint == EXPECTED.fingerprint and episode.origin.id == EXPECTED.origin.id
    assert not episode.origin.is_recovered and (episode.read_frame("top", 39) == EXPECTED.read_frame("top", 39)).all()


@pytest.mark.parametrize("storage", ["sqlite3", "mcap without definitions", "mcap without chunks", "ros1", "ros1, bz2"])
def test_truncated_bag_is_recovered_and_marked(tmp_path, storage):
    STORAGES[storage](tmp_path / "bag")
    file = max((tmp_path / "bag").iterdir(), key=lambda path: path.stat().st_size)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    result = convert_sources([tmp_path / "bag"], fixtures.create_robot(), tmp_path / "dataset")
    (episode,) = read_dataset(tmp_path / "dataset").episodes
    assert episode.origin.is_recovered and "cut off" in result["notes"][0]
    assert 20 < len(episode) < 40 and (episode.state == EXPECTED.state[: len(episode)]).all()


def test_invalid_bag_is_named_and_the_others_convert(tmp_path):
    bags = [fixtures.write_bag(tmp_path / "bags" / f"{goal}", goal) for goal in (0.1, 0.2, 0.3)]
    next(bags[1].glob("*.mcap")).write_text("<html>Sign in to download</html>")
    process = fixtures.run_understudy(
        "convert", tmp_path / "bags", "--robot", fixtures.write_robot_file(), "--out", tmp_path / "dataset"
    )
    assert process.returncode == 3 and f"{bags[1]}: 0.2.mcap is not an mcap file" in process.stdout
    assert len(read_dataset(tmp_path / "dataset").episodes) == 2


def test_missing_split_is_named(tmp_path):
    write_mcap(tmp_path / "bag/a_0.mcap", HALVES[0][1])
    (tmp_path / "bag/metadata.yaml").write_text(
        "rosbag2_bagfile_information: {relative_file_paths: [a_0.mcap, a_1.mcap]}"
    )
    assert (
        "a_1.mcap, which is missing"
        in convert_sources([tmp_path / "bag"], fixtures.create_robot(), tmp_path / "dataset")["notes"][0]
    )


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.bag.active", "a.mcap.zstd"])
@pytest.mark.parametrize("content", [b"", b"\x89MC", bytes(5000)])
def test_file_with_nothing_to_recover_never_reads_as_an_empty_bag(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnderstudyError, match=r"cut off|is not a"), Bag(find_bags(tmp_path)[0]):
        pass


def test_numbered_bags_are_in_numeric_order_and_not_joined_unless_they_are_consecutive(tmp_path):
    for name in "take_10", "take_2", "take_1":
        write_ros1_bag(tmp_path / f"{name}.bag")
    assert [bag.path.stem for bag in find_bags(tmp_path)] == ["take_1", "take_2", "take_10"]


def parse_last_messages(path):
    with Bag(find_bags(path)[0]) as bag:
        return {message.topic: bag.parse_message(message) for message in bag.read_messages(bag.topics)}


def test_real_compressed_images_match_the_raw_images():
    raw, compressed, depth = (
        parse_last_messages(fixtures.get_real_data(f"ros1-ctu-images/{name}.bag"))
        for name in ("raw", "compressed", "compressedDepth")
    )
    topic = "/spot/depth/frontleft/image"
    color = "/spot/camera/hand_color/image"
    expected = np.frombuffer(raw[topic].data, "<u2").reshape(-1, 424)
    for message in raw[topic], compressed[f"{topic}/compressed"], depth[f"{topic}/compressedDepth"]:
        assert np.array_equal(decode_depth(message), expected) and expected.max() > 255
    assert np.abs(decode_image(compressed[f"{color}/compressed"]) - decode_image(raw[color]).astype(int)).mean() < 6


def test_real_bags_give_as_many_messages_as_their_metadata_counts():
    from ruamel.yaml import YAML

    known_counts = {"multiple_files": 3177, "example-bz2.bag": 8647, "example.lz4.bag": 8647, "test.bag": 281}
    bags = find_bags(fixtures.get_real_data(""))
    assert len(bags) >= 25
    for files in bags:
        with Bag(files) as bag:
            count = sum(1 for _ in bag.read_messages(bag.topics))
        if (files.path / "metadata.yaml").is_file():
            listed = YAML(typ="safe").load(files.path / "metadata.yaml")["rosbag2_bagfile_information"]
            assert count == listed["message_count"], files.path
        else:
            assert count == known_counts.get(files.path.name, count) > 0, files.path
        assert not bag.read_errors
