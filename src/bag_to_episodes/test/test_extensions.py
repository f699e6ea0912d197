"""Conversion with a sensor, a command type, a dataset format and a command source from another package."""

import numpy as np
import pytest
from recordings import RATE, compute_positions, convert_streams, create_marker_stream, create_robot, write_bag
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import fixtures
from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.bag_files import find_bags
from bag_to_episodes.conversion.conversion import ConversionOptions
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.editing.edit import EditOptions, edit_datasets
from episode_io.read import read_dataset
from plugin_fixtures import WRENCH_SENSOR, enable_plugins
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig

KEY = "observation.wrist"


def create_wrench_robot():
    return RobotConfig.model_validate(create_robot().model_dump() | {"sensors": {"wrist": WRENCH_SENSOR}})


def create_wrench_stream(is_lost=lambda _: False):
    """At 50 / 3 Hz. The force along x is the message's time."""

    def write_wrench(bag, topic, stamp, seconds):
        if round(seconds * RATE) % 3 == 0 and not is_lost(seconds):
            force = bag.create_message("geometry_msgs/msg/Vector3", x=seconds)
            wrench = bag.create_message("geometry_msgs/msg/Wrench", force=force)
            message = bag.create_message(
                "geometry_msgs/msg/WrenchStamped", header=bag.create_header(stamp), wrench=wrench
            )
            bag.write_message(topic, message, stamp)

    return {"/wrist/wrench": write_wrench}


def test_sensor_feature_is_the_last_reading_and_survives_without_the_plugin(tmp_path):
    with enable_plugins():
        (episode,), _ = convert_streams(tmp_path, create_wrench_stream(), create_wrench_robot())
    assert episode.extra_features[KEY].values[:, 0] == pytest.approx(5 * np.arange(40) // 3 * 3 / RATE)
    edit_datasets([tmp_path / "dataset"], tmp_path / "edited", EditOptions(split=["0:10"]))
    convert_sources([tmp_path / "edited"], None, tmp_path / "copy")
    (spec,) = read_dataset(tmp_path / "copy").sensor_features
    assert (spec.key, spec.names) == (KEY, ("fx", "fy", "fz", "tx", "ty", "tz"))
    assert KEY in fixtures.call_command("inspect", tmp_path / "copy")["other_features"]
    edit_datasets([tmp_path / "copy"], tmp_path / "dropped", EditOptions(drop_features=[KEY]))
    assert not read_dataset(tmp_path / "dropped").sensor_features


def test_sensor_gap_longer_than_its_timeout_splits_the_episode(tmp_path):
    with enable_plugins():
        episodes, warnings = convert_streams(tmp_path, create_wrench_stream(lambda t: 1 < t < 2), create_wrench_robot())
    assert list(map(len, episodes)) == [13, 19] and "gaps in /wrist/wrench" in warnings


def test_source_without_the_sensor_is_rejected_unless_it_is_excluded(tmp_path):
    bag = write_bag(tmp_path / "bag")
    with enable_plugins():
        robot = create_wrench_robot()
        with pytest.raises(UnderstudyError, match="no messages on /wrist/wrench"):
            convert_sources([bag], robot, tmp_path / "dataset")
        convert_sources([bag], robot, tmp_path / "dataset", ConversionOptions(leave_out=["wrist"]))
        with pytest.raises(UnderstudyError, match="lacks the sensor feature observation.wrist"):  # noqa: RUF043
            convert_sources([tmp_path / "dataset"], robot, tmp_path / "copy")
        streams = create_wrench_stream() | {"/episode": create_marker_stream({1: "start"})}
        result = convert_sources([write_bag(tmp_path / "second", streams)], robot, tmp_path / "dataset")
    assert result["added"] == 0 and f"no sensor that gives {KEY}" in result["problems"][0]


def test_plugin_command_type_converts_and_the_dataset_opens_without_it(tmp_path):
    def write_point(bag, topic, stamp, seconds):
        point = bag.create_message(
            "trajectory_msgs/msg/JointTrajectoryPoint", positions=compute_positions(seconds + 0.3)
        )
        bag.write_message(topic, point, stamp)

    with enable_plugins():
        (episode,), _ = convert_streams(tmp_path, {"/command": write_point}, create_robot({"type": "trajectory_point"}))
    assert episode.action[5] == pytest.approx(compute_positions(0.8), abs=1e-6)
    assert fixtures.call_command("inspect", tmp_path / "dataset")["frames"] == 40


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
def test_nonstandard_message_is_parsed_with_the_definition_in_the_bag(tmp_path, storage):
    message_type = "acme_msgs/msg/Load"
    typestore = get_typestore(Stores.ROS2_JAZZY)
    typestore.register(get_types_from_msg("geometry_msgs/Vector3 force\nfloat32 temperature", message_type))
    message = typestore.types[message_type](typestore.types["geometry_msgs/msg/Vector3"](1, 2, 3), 21.5)
    with Writer(tmp_path / "bag", version=9, storage_plugin=storage) as writer:
        connection = writer.add_connection("/load", message_type, typestore=typestore)
        writer.write(connection, fixtures.T0, typestore.serialize_cdr(message, message_type))
    with Bag(find_bags(tmp_path)[0]) as bag:
        (parsed,) = map(bag.parse_message, bag.read_messages(["/load"]))
    assert (parsed.force.z, parsed.temperature) == (3, 21.5)


def test_frames_of_an_operator_source_are_marked_as_interventions(tmp_path):
    sources = create_marker_stream({0: "policy", 1: "leader_arm", 2: "", 3: "homing"})
    markers = create_marker_stream({0.5: "start"})
    bags = [
        write_bag(tmp_path / "plain", {"/episode": markers}),
        write_bag(tmp_path / "corrected", {"/smoother/source": sources}),
    ]
    convert_sources(bags, create_robot(), tmp_path / "dataset")
    plain, corrected = (
        episode.extra_features["intervention"].values for episode in read_dataset(tmp_path / "dataset").episodes
    )
    assert corrected.dtype == bool and np.flatnonzero(corrected).tolist() == list(range(10, 20)) and not plain.any()


def test_plugin_format_is_written_appended_inspected_and_trained_on(tmp_path):
    bags = [fixtures.write_bag(tmp_path / f"bags/{goal}", goal, seconds=1) for goal in (-0.5, 0.5)]
    root = tmp_path / "dataset"
    arguments = "--robot", fixtures.write_robot_file(), "--out", root
    with enable_plugins():
        fixtures.call_command("convert", bags[0], *arguments, "--format", "npz")
        assert fixtures.call_command("convert", *bags, *arguments)["added"] == 1
        assert fixtures.call_command("inspect", root)["layout"] == "npz"
        episode = read_dataset(root).episodes[1]
        assert (episode.read_frame("top", 10) == fixtures.create_image(0.5, 0.5)).all()
        fixtures.call_command("train", "knn_vinn", root, "--no-images", "--out", tmp_path / "policy")
        assert fixtures.call_command("inspect", tmp_path / "policy")["joint_names"] == fixtures.JOINTS
    with pytest.raises(UnderstudyError, match=r"'npz' is not installed .* iris, lerobot"):
        fixtures.call_command("convert", bags[0], *arguments[:2], "--out", tmp_path / "other", "--format", "npz")
