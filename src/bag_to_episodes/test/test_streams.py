"""Joint states that are not continuous, clocks that differ, and single messages that are invalid."""

import cv2
import numpy as np
import pytest
from recordings import (
    JOINTS,
    RATE,
    compute_positions,
    convert_streams,
    create_image_stream,
    create_robot,
    create_state_stream,
    write_bag,
)

import fixtures
from bag_to_episodes.bags.message_types import COMPRESSED_IMAGE, IMAGE, JOINT_STATE
from bag_to_episodes.conversion.convert import convert_sources
from bag_to_episodes.inspection.describe import describe_bags
from episode_io.read import read_dataset
from policy_core.cli.inspection import InspectionRequest
from policy_core.errors import UnderstudyError

EXPECTED_STATES = np.array([compute_positions(frame / 10) for frame in range(40)])


def add_publisher(compute, period):
    def write_message(bag, topic, stamp, seconds):
        bag.write_joint_state(topic, stamp, JOINTS, compute_positions(seconds))
        if round(seconds * RATE) % period == period - 1:
            bag.write_joint_state(topic, stamp + fixtures.SECOND // 100, JOINTS, compute(seconds))

    return {"/state": write_message, "/top": create_image_stream(0.005)}


@pytest.mark.parametrize(("positions", "period"), [([0, 0, 0], 1), ([0, 0, 0], 7), ([0, 1, 0], 7), ([100] * 3, 101)])
def test_constant_positions_of_a_second_publisher_are_dropped(tmp_path, positions, period):
    (episode,), warnings = convert_streams(tmp_path, add_publisher(lambda _: positions, period))
    assert episode.state == pytest.approx(EXPECTED_STATES, abs=0.01) and "/state: dropped" in warnings


@pytest.mark.parametrize("period", [1, 2, 7])
def test_second_publisher_that_moves_is_rejected(tmp_path, period):
    with pytest.raises(UnderstudyError, match=r"/state: .* two nodes publish"):
        convert_streams(tmp_path, add_publisher(lambda t: -compute_positions(t), period))


def test_arm_that_rests_at_zero_and_a_slow_relay_lose_nothing(tmp_path):
    state = create_state_stream(lambda t: np.full(3, 1.5 * max(t // 0.2 * 0.2 - 1, 0)) * [1, -1, 0.5])
    (episode,), warnings = convert_streams(tmp_path, {"/state": state}, seconds=3)
    assert len(episode) == 30 and "dropped" not in warnings


def test_no_episode_spans_a_jump_of_the_whole_arm(tmp_path):
    episodes, warnings = convert_streams(
        tmp_path, {"/state": create_state_stream(lambda t: compute_positions(t) - 2.5 * (t > 2.05))}
    )
    assert list(map(len, episodes)) == [20, 19] and "jumps of the joint states" in warnings


def compute_wrapped_positions(seconds):
    return [*compute_positions(seconds)[:2], (0.3 * (seconds - 1.01)) % (2 * np.pi) - np.pi]


def test_wrapping_joint_is_rejected_unless_continuous_and_is_then_unwrapped(tmp_path):
    streams = {
        "/state": create_state_stream(compute_wrapped_positions),
        "/command": create_state_stream(lambda t: compute_wrapped_positions(t + 0.2)),
        "/top": create_image_stream(0.01),
    }
    with pytest.raises(UnderstudyError, match=r"wrist wraps .* `continuous: true`"):
        convert_streams(tmp_path / "refused", streams)
    robot = create_robot(joints={"wrist": {"continuous": True, "position": [-7, 1]}})
    (episode,), _ = convert_streams(tmp_path, streams, robot)
    assert episode.state[:, 2] == pytest.approx(0.03 * np.arange(40) - 0.3 - np.pi, abs=1e-5)
    assert episode.action[:, 2] == pytest.approx(episode.state[:, 2] + 0.06, abs=0.01)


@pytest.mark.parametrize("streams", [{"/top": create_image_stream(0.8)}, {"/state": create_state_stream(offset=0.6)}])
def test_clock_that_is_ahead_is_corrected(tmp_path, streams):
    (episode,), warnings = convert_streams(tmp_path, streams)
    assert episode.state[10] == pytest.approx(compute_positions(episode.read_frame("top", 10).mean() / 40), abs=0.03)
    assert "(camera top): its clock is" in warnings


def test_camera_that_is_later_than_its_timeout_is_rejected(tmp_path):
    with pytest.raises(UnderstudyError, match=r"/top is stamped -0\.80 s"):
        convert_streams(tmp_path, {"/top": create_image_stream(-0.8)})


def test_lost_frames_lower_the_reported_rate(tmp_path):
    assert (
        "camera top ran at 6.7 Hz"
        in convert_streams(tmp_path, {"/top": create_image_stream(is_lost=lambda n: n % 3 == 2)})[1]
    )


PNG = cv2.imencode(".png", np.zeros((16, 16, 3), np.uint8))[1]
INVALID_IMAGES = {"empty": PNG[:0], "truncated": PNG[:40], "corrupt": np.concatenate([PNG[:20], PNG[40:]])}


@pytest.mark.parametrize("invalid_second", [0, 2])
@pytest.mark.parametrize("defect", INVALID_IMAGES)
def test_invalid_compressed_image_costs_one_message(tmp_path, defect, invalid_second):
    def write_message(bag, topic, stamp, seconds):
        if round(seconds * RATE) % 5 == 0:
            data = INVALID_IMAGES[defect] if seconds == invalid_second else PNG
            bag.write_message(
                topic,
                bag.create_message(COMPRESSED_IMAGE, header=bag.create_header(stamp), format="png", data=data),
                stamp,
            )

    (episode,), warnings = convert_streams(tmp_path, {"/top": write_message})
    assert len(episode) == (40 if invalid_second else 39) and "(camera top): dropped" in warnings


@pytest.mark.parametrize(
    ("topic", "message_type", "write_message"),
    [("/state", JOINT_STATE, create_state_stream()), ("/top", IMAGE, create_image_stream())],
)
def test_message_that_cannot_be_parsed_is_dropped(tmp_path, topic, message_type, write_message):
    def write_one_invalid(bag, topic, stamp, seconds):
        return (
            bag.write_serialized(topic, message_type, b"\0\1\0\0", stamp)
            if seconds == 2
            else write_message(bag, topic, stamp, seconds)
        )

    (episode,), warnings = convert_streams(tmp_path, {topic: write_one_invalid})
    assert episode.state == pytest.approx(EXPECTED_STATES, abs=1e-3) and "dropped 1 invalid messages" in warnings


def test_messages_before_a_corrupt_chunk_are_converted(tmp_path):
    path = next(fixtures.write_bag(tmp_path / "bag", seconds=5).glob("*.mcap"))
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 7 // 10)
        file.write(bytes(50_000))
    assert (
        "cut off or damaged"
        in convert_sources([path.parent], fixtures.create_robot(), tmp_path / "dataset")["notes"][0]
    )
    (episode,) = read_dataset(tmp_path / "dataset").episodes
    assert episode.origin.is_recovered and 40 < len(episode) < 75


def test_idle_arm_is_reported_without_a_camera(tmp_path):
    bag = write_bag(
        tmp_path / "bag", {"/state": create_state_stream(lambda t: compute_positions(1e-5 * t)), "/top": None}
    )
    assert "/state: the robot is idle, and its joints never move" in describe_bags(InspectionRequest(bag))["problems"]
