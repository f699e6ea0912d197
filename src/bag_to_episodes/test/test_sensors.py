"""The built-in sensors in drafts and datasets."""

import numpy as np
import pytest
from recordings import JOINTS, RATE, compute_positions, create_array_stream, create_marker_stream, write_bag

from bag_to_episodes.bags.message_types import IMAGE, JOINT_STATE
from bag_to_episodes.conversion.convert import convert_sources
from bag_to_episodes.inspection.suggest import suggest_robot
from episode_io.read import read_dataset
from policy_core.robot.loader import load_robot


def write_wrench(bag, topic, stamp, seconds):
    message = bag.create_message("geometry_msgs/msg/WrenchStamped", header=bag.create_header(stamp))
    message.wrench.force.z = 30 + 10 * seconds
    bag.write_message(topic, message, stamp)


def write_pose(bag, topic, stamp, seconds):
    message = bag.create_message("geometry_msgs/msg/PoseStamped", header=bag.create_header(stamp))
    message.pose.position.x = seconds
    message.pose.orientation.w = 1.0
    bag.write_message(topic, message, stamp)


def write_state(bag, topic, stamp, seconds):
    fields = {"name": JOINTS, "position": compute_positions(seconds), "effort": [seconds, 2, 3]}
    bag.write_message(topic, bag.create_message(JOINT_STATE, header=bag.create_header(stamp), **fields), stamp)


def write_depth(bag, topic, stamp, seconds):
    if round(seconds * RATE) % 5 == 0:
        data = np.full(12 * 20, 500 + round(100 * seconds), np.uint16).view(np.uint8)
        fields = {"height": 12, "width": 20, "step": 40, "encoding": "16UC1", "data": data}
        bag.write_message(topic, bag.create_message(IMAGE, header=bag.create_header(stamp), **fields), stamp)


def test_drafted_sensors_are_converted_and_every_episode_has_its_own_tare(tmp_path):
    streams = {
        "/state": write_state,
        "/ft/wrench": write_wrench,
        "/tcp_pose": write_pose,
        "/tactile": create_array_stream(lambda seconds: [seconds] * 5),
        "/top_depth": write_depth,
        "/episode": create_marker_stream({1: "start", 2: "stop", 2.5: "start", 3.5: "stop"}),
    }
    bag = write_bag(tmp_path / "bag", streams)
    path = tmp_path / "robot.yaml"
    path.write_text(draft := suggest_robot(bag))
    assert list(load_robot(path).sensors) == ["wrench"]
    convert_sources([bag], load_robot(path), tmp_path / "wrench only")
    path.write_text(draft.replace("\n#  ", "\n  "))
    robot = load_robot(path)
    assert set(robot.sensors) == {"wrench", "pose", "array", "joint_effort", "depth_grid"}
    convert_sources([bag], robot, tmp_path / "dataset")
    for start, episode in zip([1, 2.5], read_dataset(tmp_path / "dataset").episodes, strict=True):
        seconds = start + np.arange(len(episode)) / 10
        values = {key.removeprefix("observation."): x.values for key, x in episode.extra_features.items()}
        assert values["wrench"][:, 2] == pytest.approx(10 * (seconds - start + 0.1), abs=1e-4)
        assert values["depth_grid"][:, 17] == pytest.approx(0.5 + seconds / 10)
        for name in "pose", "array", "joint_effort":
            assert values[name][:, 0] == pytest.approx(seconds)

    depth_robot = robot.model_copy(update={"sensors": {"depth_grid": robot.sensors["depth_grid"]}})
    convert_sources([tmp_path / "wrench only"], depth_robot, tmp_path / "from stored depth")
    episode = read_dataset(tmp_path / "from stored depth").episodes[-1]
    assert np.array_equal(episode.extra_features["observation.depth_grid"].values, values["depth_grid"])
