from pathlib import Path

import cv2
import numpy as np
import pytest

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from bag_to_episodes.conversion.convert import convert_sources
from bag_to_episodes.inspection.describe import describe_bags
from bag_to_episodes.inspection.suggest import suggest_robot
from episode_io.quality.describe import describe_dataset
from episode_io.read import read_dataset
from fixtures import SECOND, T0
from policy_core.cli.inspection import InspectionRequest
from policy_core.robot.loader import load_robot


def create_moving_image(time):
    return np.roll(fixtures.create_image(), round(60 * time), axis=1)


def record_bag(
    path,
    get_image=create_moving_image,
    get_state=fixtures.get_joint_positions,
    get_target=lambda time: fixtures.get_joint_positions(time + 0.1),
    latency=0,
):
    with BagWriter(path) as bag:
        for frame in range(60):
            stamp = T0 + frame * SECOND // 20
            time = frame / 20
            bag.write_joint_state("/state", stamp, ["a", "$b^", "손"], get_state(time))
            bag.write_joint_state("/command", stamp, ["a", "$b^", "손"], get_target(time))
            if (image := get_image(time)) is not None:
                bag.write_image("/top/image", stamp, image, stamp + latency)
    return path


def get_delayed_positions(time):
    return fixtures.get_joint_positions(max(time - 1.5, 0))


FAULTS = {
    "is black in episode 0, for 20 frames": {"get_image": lambda time: create_moving_image(time) * (time >= 1)},
    "is frozen in episode 0": {"get_image": lambda time: create_moving_image(min(time, 1.6))},
    "never move: 손": {"get_state": lambda time: fixtures.get_joint_positions(time) * (1, 1, 0)},
    "idle for 1.": {"get_state": get_delayed_positions, "get_target": lambda time: get_delayed_positions(time + 0.1)},
    "glitch target, in episode 0; the first is frame 30": {
        "get_target": lambda time: fixtures.get_joint_positions(time + 0.1) * (time != 1.5)
    },
    "every action equals the state": {"get_target": fixtures.get_joint_positions},
    "true rate is about 10 Hz": {"get_image": lambda time: create_moving_image(round(time * 20) // 2 / 10)},
}


def find_bag_and_dataset_problems(tmp_path, **changes):
    bag = record_bag(tmp_path / "bag", **changes)
    (tmp_path / "r.yaml").write_text(suggest_robot(bag))
    convert_sources([bag], load_robot(tmp_path / "r.yaml"), tmp_path / "data")
    return describe_bags(InspectionRequest(bag))["problems"], describe_dataset(InspectionRequest(tmp_path / "data"))[
        "problems"
    ]


def test_good_data_has_no_problems(tmp_path):
    assert find_bag_and_dataset_problems(tmp_path) == ([], [])


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_reported_in_the_bag_and_in_its_dataset(tmp_path, fault):
    for problems in find_bag_and_dataset_problems(tmp_path, **FAULTS[fault]):
        assert fault in " ".join(problems)


def test_rates_gaps_losses_and_skew_are_measured_and_previews_are_written(tmp_path):
    bag = record_bag(
        tmp_path / "bag", lambda time: None if 1 < time < 1.5 else create_moving_image(time), latency=SECOND // 5
    )
    description = fixtures.call_command("inspect", bag, "--out", tmp_path / "previews")
    expected = {"hz": 20, "longest_gap_ms": 500, "dropped": 9, "skew_ms": 200, "picture": "128x96 rgb8"}
    assert expected.items() <= description["topics"]["/top/image"].items() and description["episode_frames"] == [21, 30]
    assert all(text in " ".join(description["problems"]) for text in ("a gap of 0.50 s", "9 frames", "skew of +0.20 s"))
    sheet, plots = (cv2.imread(path) for path in description["pictures"])
    assert Path(description["pictures"][0]).parent == tmp_path / "previews" and plots.std() > 10
    assert (
        np.abs(sheet[30:120, :160, ::-1] - cv2.resize(create_moving_image(0), (160, 120))[30:].astype(int)).mean() < 3
    )


def test_inspect_names_the_topic_that_the_robot_misses(tmp_path):
    description = describe_bags(
        InspectionRequest(fixtures.write_bag(tmp_path / "bag"), fixtures.create_robot(cameras__top__topic="/top/imgae"))
    )
    assert "no messages on /top/imgae" in description["problems"][0] and "/top/image" in description["problems"][0]


def test_suggested_robot_converts_its_bag_as_the_true_one_does(tmp_path):
    bag = fixtures.write_bag(tmp_path / "bag", goal=0.9)
    (tmp_path / "r.yaml").write_text(fixtures.run_understudy("inspect", bag, "--suggest-robot").stdout)
    for name, robot in ("drafted", load_robot(tmp_path / "r.yaml")), ("true", fixtures.create_robot()):
        convert_sources([bag], robot, tmp_path / name)
    drafted = read_dataset(tmp_path / "drafted")
    true = read_dataset(tmp_path / "true")
    assert drafted.joint_names == true.joint_names and drafted.episodes[0].fingerprint == true.episodes[0].fingerprint
    assert [(group.state, group.command) for group in drafted.robot.groups.values()] == [
        (group.state, group.command) for group in fixtures.create_robot().groups.values()
    ]


@pytest.mark.parametrize(
    ("directory", "topic", "count"),
    [
        ("ros2-mcap-jointstates-jazzy", "/joint_states", 1866),
        ("ros1-ufactory-joints/test.bag", "/ufactory/joint_states", 281),
    ],
)
def test_real_bag_without_a_camera_is_described_and_drafted(directory, topic, count):
    description = describe_bags(InspectionRequest(fixtures.get_real_data(directory)))
    assert (
        description["topics"][topic]["messages"] == count
        and "it has no usable color or mono camera" in description["problems"]
    )
    assert f"state: {{topic: {topic}}}" in suggest_robot(fixtures.get_real_data(directory))
