import tracemalloc

import numpy as np
import pytest

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from bag_to_episodes.bags.message_types import COMPRESSED_IMAGE, IMAGE
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from fixtures import SECOND, T0
from policy_core.errors import UnderstudyError

MS = SECOND // 1000


def record_bag(path, seconds=2, arm=None, camera=None, write_extra=None, clock=T0):
    """Every joint's position is the time, over ten, and a frame's brightness is twice its index.

    `arm` and `camera` may replace a message, given its milliseconds. Frames are received 120 ms late.
    """
    with BagWriter(path) as bag:
        for time in range(0, seconds * 1000 + 1):
            stamp = clock + time * MS
            receive_time = T0 + time * MS
            value = time / 10_000
            if time % 8 == 0:
                names, values = arm(time) if arm else (["elbow", "other", "shoulder"], [-value, 7, value])
                bag.write_joint_state("/arm/state", stamp, names, values, receive_time)
                bag.write_joint_state("/hand/state", stamp, ["grip"], [value], receive_time)
            if time % 50 == 0 and (image_stamp := camera(time) if camera else stamp) is not None:
                bag.write_image(
                    "/top/image", image_stamp, np.full((16, 16, 3), time // 25, np.uint8), receive_time + 120 * MS
                )
            if write_extra:
                write_extra(bag, time, receive_time)
    return path


def convert_bags(tmp_path, *bags):
    result = convert_sources(list(bags), fixtures.create_robot(), tmp_path / "dataset")
    return read_dataset(tmp_path / "dataset").episodes, " ".join(result["notes"] + result["problems"])


@pytest.mark.parametrize("clock", [T0, 50 * SECOND], ids=["wall clock", "simulated stamps"])
def test_streams_are_aligned_by_stamp_and_joints_by_name(tmp_path, clock):
    (episode,), _ = convert_bags(tmp_path, record_bag(tmp_path / "bag", clock=clock))
    assert episode.state == pytest.approx(np.arange(41)[:, None] * [0.005, -0.005, 0.005], abs=1e-6)
    assert [frame.mean() for frame in episode.read_frames("top")] == pytest.approx(2 * np.arange(41), abs=1.1)


def test_missing_joint_is_named(tmp_path):
    with pytest.raises(UnderstudyError, match="/arm/state gives no position for elbow"):
        convert_bags(tmp_path, record_bag(tmp_path / "bag", arm=lambda _: (["shoulder"], [0])))
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]


def test_degrees_taken_for_radians_are_rejected(tmp_path):
    with pytest.raises(UnderstudyError, match=r"groups\.arm\.state\.unit"):
        convert_bags(tmp_path, record_bag(tmp_path / "bag", arm=lambda _: (fixtures.JOINTS[:2], [45, 90])))


def test_action_is_the_command_in_radians(tmp_path):
    (episode,), _ = convert_bags(tmp_path, fixtures.write_bag(tmp_path / "bag"))
    assert episode.action == pytest.approx(
        np.array([fixtures.get_joint_positions(row / 20 + 0.05) for row in range(40)]), abs=1e-6
    )


def test_long_trajectory_is_followed_until_the_next_replaces_it(tmp_path):
    def write_command(bag, time, stamp):
        if time == 0:
            bag.write_trajectory(
                "/arm/command", 0, fixtures.JOINTS[:2], np.array([0, 2]), np.array([[0, 0], [1, 1]]), stamp
            )
        if time == 1000:
            bag.write_trajectory("/arm/command", 0, fixtures.JOINTS[:2], np.array([0.5]), np.zeros((1, 2)), stamp)

    def get_arm_state(time):
        return fixtures.JOINTS[:2], [np.interp(time - 50, [0, 1000, 1500], [0, 0.5, 0])] * 2

    (episode,), _ = convert_bags(tmp_path, record_bag(tmp_path / "bag", arm=get_arm_state, write_extra=write_command))
    assert episode.action[:, 0] == pytest.approx(np.interp(range(41), [0, 20, 30], [0, 0.5, 0]), abs=1e-6)


def test_action_without_commands_is_the_next_state(tmp_path):
    (episode,), warnings = convert_bags(tmp_path, record_bag(tmp_path / "bag"))
    assert episode.action[:-1] == pytest.approx(episode.state[1:])
    assert "no commands for group arm" in warnings


def test_markers_split_and_discard_episodes(tmp_path):
    markers = {200: "start", 700: "stop", 900: "start", 1200: "discard", 1300: "start", 1600: "stop", 1700: "discard"}
    markers |= {2000: "Start ", 3000: "stop"}
    bag = record_bag(
        tmp_path / "bag",
        4,
        write_extra=lambda bag, t, stamp: t in markers and bag.write_marker("/episode", markers[t], stamp),
    )
    episodes, _ = convert_bags(tmp_path, bag)
    assert np.array([episode.state[[0, -1], 0] for episode in episodes]) == pytest.approx(
        np.array([[0.02, 0.07], [0.2, 0.3]])
    )


def test_conversion_preserves_red_in_every_encoding(tmp_path):
    def create_image_writer(fields):
        def write_image(bag, time, stamp):
            if time % 50 == 0:
                message = bag.create_message(
                    IMAGE if "step" in fields else COMPRESSED_IMAGE, header=bag.create_header(stamp), **fields
                )
                bag.write_message("/top/image", message, stamp)

        return write_image

    all_fields = [*fixtures.create_red_messages(), fixtures.create_red_messages()[0] | {"encoding": "nv24"}]
    bags = [
        record_bag(tmp_path / f"{n}", 1, camera=lambda _: None, write_extra=create_image_writer(fields))
        for n, fields in enumerate(all_fields)
    ]
    episodes, errors = convert_bags(tmp_path, *bags)
    assert [fixtures.is_red(episode.read_frame("top", 5)) for episode in episodes] == [True] * 12
    assert "'nv24'" in errors


def test_one_zero_stamp_is_repaired_and_counted(tmp_path):
    (episode,), warnings = convert_bags(
        tmp_path, record_bag(tmp_path / "bag", 5, camera=lambda t: 0 if t == 2000 else T0 + t * MS)
    )
    assert len(episode) == 101 and episode.read_frame("top", 40).mean() == pytest.approx(80, abs=1.5)
    assert "dated 1 unstamped" in warnings


def test_camera_on_another_clock_is_rejected(tmp_path):
    with pytest.raises(UnderstudyError, match=r"/top/image is stamped \+1\.4 s"):
        convert_bags(tmp_path, record_bag(tmp_path / "bag", 5, camera=lambda time: T0 + (time + 1500) * MS))


def test_gap_splits_the_episode(tmp_path):
    bag = record_bag(tmp_path / "bag", camera=lambda t: None if 500 < t < 1000 else T0 + t * MS)
    episodes, warnings = convert_bags(tmp_path, bag)
    assert [len(episode) for episode in episodes] == [11, 21]
    assert "gaps in /top/image" in warnings


def test_slow_cameras_true_rate_is_reported(tmp_path):
    (episode,), warnings = convert_bags(
        tmp_path, record_bag(tmp_path / "bag", camera=lambda t: None if t % 100 else T0 + t * MS)
    )
    assert len(episode) == 41 and "10.0 Hz" in warnings


def test_topic_without_stamps_is_stamped_and_counted(tmp_path):
    (episode,), warnings = convert_bags(tmp_path, record_bag(tmp_path / "bag", 5, camera=lambda _: 0))
    assert 97 <= len(episode) <= 101 and "dated 101 unstamped" in warnings


def test_no_episode_spans_a_clock_reset(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for tick in range(80):
            stamp = (50_000 + tick % 40 * 50) * MS
            receive_time = T0 + tick * 50 * MS
            bag.write_joint_state("/arm/state", stamp, fixtures.JOINTS[:2], [tick / 100] * 2, receive_time)
            bag.write_joint_state("/hand/state", stamp, ["grip"], [0], receive_time)
            bag.write_image("/top/image", stamp, fixtures.create_image(), receive_time)
    episodes, warnings = convert_bags(tmp_path, tmp_path / "bag")
    assert [100 * episode.state[:, 0] for episode in episodes] == [
        pytest.approx(range(40)),
        pytest.approx(range(40, 80)),
    ]
    assert "its clock jumped" in warnings


def test_idle_start_is_reported(tmp_path):
    bag = record_bag(tmp_path / "bag", 4, arm=lambda time: (fixtures.JOINTS[:2], [max(time - 2000, 0) / 1000] * 2))
    robot = fixtures.create_robot(groups={"arm": fixtures.create_robot_document()["groups"]["arm"]})
    assert "still for the first 2.0 s" in convert_sources([bag], robot, tmp_path / "dataset")["notes"][-1]


def test_episode_of_over_an_hour_is_rejected(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for stamp in range(T0, T0 + 4000 * SECOND, 500 * SECOND + 20 * SECOND):
            bag.write_joint_state("/arm/state", stamp, fixtures.JOINTS[:2], [0, 0])
            bag.write_joint_state("/hand/state", stamp, ["grip"], [0])
            bag.write_image("/top/image", stamp, fixtures.create_image())
    with pytest.raises(UnderstudyError, match="over an hour"):
        convert_bags(tmp_path, tmp_path / "bag")


def test_memory_does_not_grow_with_the_frame_count(tmp_path):
    bag = fixtures.write_bag(tmp_path / "bag", seconds=10, size=(480, 640))
    tracemalloc.start()
    convert_sources([bag], fixtures.create_robot(), tmp_path / "dataset")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 480 * 640 * 3 / 8
