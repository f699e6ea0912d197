"""Against rosbag2_py, which an installed ROS 2 has and the portable one lacks."""

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from rosidl_runtime_py.utilities import get_message

import fixtures
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from policy_core.sensors.images import decode_image
from policy_ros.messages import create_header, create_image_message, create_joint_state_message


@pytest.fixture
def rosbag2_py():
    return pytest.importorskip("rosbag2_py", reason="needs an installed ROS 2")


@pytest.mark.parametrize(
    ("storage", "preset"), [("mcap", ""), ("mcap", "fastwrite"), ("mcap", "zstd_fast"), ("sqlite3", "")]
)
def test_bag_from_rosbag2_converts(rosbag2_py, tmp_path, storage, preset):
    writer = rosbag2_py.SequentialWriter()
    options = rosbag2_py.StorageOptions(uri=str(tmp_path / "bag"), storage_id=storage, storage_preset_profile=preset)
    writer.open(options, rosbag2_py.ConverterOptions("cdr", "cdr"))
    for name, message_type in ("/arm/state", "JointState"), ("/hand/state", "JointState"), ("/top/image", "Image"):
        writer.create_topic(
            rosbag2_py.TopicMetadata(
                id=0, name=name, type=f"sensor_msgs/msg/{message_type}", serialization_format="cdr"
            )
        )
    states = np.array([fixtures.get_joint_positions(frame_index / 20) for frame_index in range(20)])
    for frame_index, state in enumerate(states):
        stamp = fixtures.T0 + frame_index * fixtures.SECOND // 20
        writer.write(
            "/arm/state", serialize_message(create_joint_state_message(fixtures.JOINTS[:2], stamp, state[:2])), stamp
        )
        writer.write(
            "/hand/state", serialize_message(create_joint_state_message(fixtures.JOINTS[2:], stamp, state[2:])), stamp
        )
        writer.write(
            "/top/image", serialize_message(create_image_message(fixtures.create_image(), create_header(stamp))), stamp
        )
    del writer  # closes the bag
    convert_sources([tmp_path / "bag"], fixtures.create_robot(), tmp_path / "out")
    (episode,) = read_dataset(tmp_path / "out").episodes
    assert episode.state == pytest.approx(states) and not episode.origin.is_recovered
    assert np.abs(episode.read_frame("top", 19) - fixtures.create_image().astype(int)).mean() < 4


def test_bag_from_bag_writer_opens_in_rosbag2(rosbag2_py, tmp_path):
    reader = rosbag2_py.SequentialReader()
    messages = {}
    options = rosbag2_py.StorageOptions(uri=str(fixtures.write_bag(tmp_path / "bag")), storage_id="mcap")
    reader.open(options, rosbag2_py.ConverterOptions("cdr", "cdr"))
    message_types = {topic.name: get_message(topic.type) for topic in reader.get_all_topics_and_types()}
    while reader.has_next():
        topic, data, _ = reader.read_next()
        messages.setdefault(topic, []).append(deserialize_message(data, message_types[topic]))
    assert len(messages["/arm/command"]) == 200
    assert (decode_image(messages["/top/image"][0]) == fixtures.create_image()).all()
    assert messages["/arm/state"][100].position == pytest.approx(fixtures.get_joint_positions(1)[:2])
