"""Which recorded commands become actions, and which refuse the bag."""

import json

import numpy as np
import pytest
from recordings import (
    JOINTS,
    LIMITS,
    compute_positions,
    convert_streams,
    create_array_stream,
    create_marker_stream,
    create_robot,
    create_state_stream,
    create_trajectory_stream,
    write_bag,
)

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.dataset import compute_next_states
from episode_io.quality.command_checks import CommandCheck
from episode_io.read import read_dataset
from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import CommandConfig

WRONG_COMMANDS = {
    "base follows the state of elbow": lambda t: compute_positions(t + 0.1)[[1, 0, 2]],
    "base is its velocity": lambda t: (compute_positions(t + 0.01) - compute_positions(t - 0.01)) / 0.02,
    "base is 0.01745 times its state": lambda t: np.radians(compute_positions(t + 0.1)),
    "elbow is -1 times its state": lambda t: compute_positions(t + 0.1) * [1, -1, 1],
    "base trails its state": lambda t: compute_positions(t - 0.2),
    "wrist is not followed": lambda t: compute_positions(t + 0.1) + [0, 0, 0.5],
}


def test_two_pushed_fingers_of_many_joints_are_not_taken_for_a_follower_but_a_whole_group_is():
    seconds = np.arange(100)[:, None] / 20
    leads = np.array([-0.2, -0.2, *[0.1] * 10])
    frequencies = np.linspace(1, 3, len(leads))
    state, command = np.sin(frequencies * seconds), np.sin(frequencies * (seconds + leads))
    assert CommandCheck([state], [command], 20, list("abcdefghijkl"), np.full(12, 0.5)).find_mismatches() == []
    check = CommandCheck([state], [command], 20, list("abcdefghijkl"), np.full(12, 0.5), ["head"] * 2 + ["arm"] * 10)
    assert [mismatch[:2] for mismatch in check.find_mismatches()] == [(0, "reversed"), (1, "reversed")]


@pytest.mark.parametrize("reason", WRONG_COMMANDS)
def test_command_that_does_not_lead_its_joint_is_rejected(tmp_path, reason):
    with pytest.raises(UnderstudyError, match=f"/command does not match /state: .*{reason}"):
        convert_streams(
            tmp_path, {"/command": create_array_stream(WRONG_COMMANDS[reason])}, create_robot({"type": "float_array"})
        )


@pytest.mark.parametrize(("lead", "offset"), [(0, 0), (0.05, 0.08), (0.45, 0)])
def test_lag_and_steady_state_error_are_accepted(tmp_path, lead, offset):
    (episode,), _ = convert_streams(
        tmp_path, {"/command": create_state_stream(lambda t: compute_positions(t + lead) + offset)}
    )
    assert episode.action[7] == pytest.approx(compute_positions(0.7 + lead) + offset, abs=1e-6)


def test_waypoints_that_the_arm_approaches_slowly_are_preserved(tmp_path):
    streams = {
        "/state": create_state_stream(lambda t: np.full(3, np.interp(t, [0, 1.5, 2, 3.5], [0, 1, 1, -0.5]))),
        "/command": create_state_stream({0: [1] * 3, 2: [-0.5] * 3}.get),
    }
    (episode,), _ = convert_streams(tmp_path, streams)
    assert episode.action[:, 0].tolist() == [1] * 20 + [-0.5] * 20


def test_real_fingers_commanded_past_their_travel_match_and_swapped_arm_joints_do_not():
    frames = json.loads(fixtures.get_real_data("hyundai-left-joints/episode.json").read_text())["frames"]
    state, action = (np.array([frame[key] for frame in frames]) for key in ("state", "action"))

    def find_mismatches(rows, columns):
        check = CommandCheck([state[rows]], [action[rows, columns]], 30, list(map(str, range(26))), np.full(26, 0.15))
        return [mismatch.joint_index for mismatch in check.find_mismatches()]

    assert find_mismatches(np.s_[:], np.s_[:]) == []
    assert find_mismatches(np.s_[:], [0, 1, 2, 5, 4, 3, *range(6, 26)]) == [3, 5]


@pytest.mark.parametrize("is_repeated", [False, True])
def test_command_held_through_hand_guiding_is_no_action(tmp_path, is_repeated):
    command = create_state_stream(lambda t: compute_positions(0) if is_repeated or not t else None)
    (episode,), _ = convert_streams(tmp_path, {"/command": command})
    assert (episode.action == compute_next_states(episode.state)).all()


def test_episode_takes_no_command_from_before_its_start_marker(tmp_path):
    def compute_state(seconds):
        return np.full(3, np.interp(seconds, [0, 1, 1.2, 2, 2.1, 3.1], [0, 0.12, 0.12, 0, 0, 1]))

    streams = {
        "/state": create_state_stream(compute_state),
        "/command": create_trajectory_stream(lambda t: None if 1 < t < 2.1 else compute_state(t + 0.1)),
        "/episode": create_marker_stream({0: "start", 1: "stop", 2: "start", 3: "stop"}),
    }
    (_, episode), _ = convert_streams(tmp_path, streams, create_robot({"type": "joint_trajectory"}))
    assert episode.action == pytest.approx(episode.state, abs=1e-3)


def test_commands_without_names_are_taken_in_the_robot_files_order(tmp_path):
    streams = {
        "/state": create_state_stream(names=[]),
        "/command": create_state_stream(lambda t: compute_positions(t + 0.3), []),
    }
    (episode,), warnings = convert_streams(tmp_path, streams)
    assert (
        episode.action[5] == pytest.approx(compute_positions(0.8), abs=1e-6)
        and "/command has no joint names" in warnings
    )


def test_malformed_and_distant_commands_cost_only_those_messages(tmp_path):
    def write_command(bag, topic, stamp, seconds):
        times = np.zeros(2 if seconds == 1 else 1)
        positions = compute_positions(seconds + 0.1) + (100 if seconds == 2 else 0)
        bag.write_trajectory(topic, 0, JOINTS, times, np.tile(positions, (len(times), 1)), stamp)

    (episode,), warnings = convert_streams(
        tmp_path, {"/command": write_command}, create_robot({"type": "joint_trajectory"})
    )
    assert episode.action[:-1] == pytest.approx(episode.state[1:], abs=0.02)
    assert "dropped 1 invalid messages" in warnings and "dropped 1 commands far outside" in warnings


def create_gripper_robot():
    group = {
        "state": {"topic": "/jaw/state"},
        "command": {"topic": "/jaw/action", "type": "gripper_action"},
        "joints": {"jaw": LIMITS | {"position": [0, 0.8]}},
    }
    content = create_robot().model_dump()
    return type(create_robot()).model_validate(content | {"groups": content["groups"] | {"jaw": group}})


def close_jaw(seconds):
    return [np.clip(2 * (seconds - 1), 0, 0.5)]


def test_gripper_that_moves_needs_recorded_goals(tmp_path):
    with pytest.raises(UnderstudyError, match=r"gripper jaw moves without .* /jaw/action/goals"):
        convert_streams(
            tmp_path / "moves", {"/jaw/state": create_state_stream(close_jaw, ["jaw"])}, create_gripper_robot()
        )
    with pytest.raises(UnderstudyError, match=r"gripper wrist moves without .* /command"):
        convert_streams(tmp_path / "marked", {}, create_robot(joints={"wrist": {"gripper": True}}))
    streams = {"/jaw/state": create_state_stream(lambda _: [0.3], ["jaw"])}
    assert len(convert_streams(tmp_path / "still", streams, create_gripper_robot())[0]) == 1


@pytest.mark.parametrize(("position", "expected"), [(0.5, 0.8), (0.0, 0.0)], ids=["still gripping", "opened by hand"])
def test_goal_from_before_an_episode_holds_only_while_the_gripper_follows_it(tmp_path, position, expected):
    streams = {
        "/jaw/state": create_state_stream(lambda t: [np.interp(t, [0, 0.3, 1, 1.3], [0, 0.5, 0.5, position])], ["jaw"]),
        "/jaw/action/goals": create_state_stream({0: [0.8]}.get, ["jaw"]),
        "/episode": create_marker_stream({2: "start"}),
    }
    (episode,), _ = convert_streams(tmp_path, streams, create_gripper_robot())
    assert episode.action[:, 3] == pytest.approx(expected)


DEGREE_DRIVER = {
    "state": {"topic": "/rig/state", "unit": "deg"},
    "command": {"topic": "/rig/target", "type": "float_array", "unit": "deg"},
}
DEGREE_STREAMS = {
    "/rig/state": create_state_stream(lambda t: np.degrees(compute_positions(t + 1))),
    "/rig/target": create_array_stream(lambda t: np.degrees(compute_positions(t + 1.1))),
}


def test_bags_of_alternative_drivers_go_into_one_dataset(tmp_path):
    shared_state = {"state": {"topic": "/state"}, "command": {"topic": "/pid", "type": "float_array"}}
    robot = create_robot(alternatives=[DEGREE_DRIVER, shared_state])
    for name, streams in {
        "degrees": DEGREE_STREAMS | {"/state": None},
        "pid": {"/pid": create_array_stream(lambda t: compute_positions(t + 0.1))},
        "by hand": {"/state": create_state_stream(lambda t: compute_positions(t + 2))},
    }.items():
        assert not convert_sources([write_bag(tmp_path / name, streams)], robot, tmp_path / "dataset")["problems"]
    dataset = read_dataset(tmp_path / "dataset")
    assert dataset.robot == robot
    for episode, start in zip(dataset.episodes, [1, 0, 2], strict=True):
        assert episode.action[5] == pytest.approx(compute_positions(start + 0.6), abs=1e-6)


@pytest.mark.parametrize(("command", "start"), [(create_state_stream(), 0), (None, 1)])
def test_first_driver_with_states_and_commands_is_used(tmp_path, command, start):
    robot = create_robot(alternatives=[DEGREE_DRIVER])
    (episode,), _ = convert_streams(tmp_path, DEGREE_STREAMS | {"/command": command}, robot)
    assert episode.state[0] == pytest.approx(compute_positions(start), abs=1e-6)


def test_real_episode_converts_through_the_published_hyundai_rigs_drivers(tmp_path):
    frames = json.loads(fixtures.get_real_data("hyundai-left-joints/episode.json").read_text())["frames"][:450]
    state, action = (np.array([frame[key] for frame in frames]) for key in ("state", "action"))
    robot = load_robot("hyundai_left")
    arm, hand = (list(group.joints) for group in robot.groups.values())
    with BagWriter(tmp_path / "bag") as bag:
        for row in range(len(frames)):
            stamp = fixtures.T0 + row * fixtures.SECOND // 30
            bag.write_joint_state("/system_left/joint_states", 0, arm, np.degrees(state[row, :6]), stamp)
            bag.write_joint_state("/robot/joint_target_deg", 0, [], np.degrees(action[row, :6]), stamp)
            bag.write_joint_state("/dg5f_left/joint_states", stamp, hand, state[row, 6:])
            bag.write_command(
                "/dg5f_left/lj_dg_pospid/reference",
                CommandConfig(topic="/unused", type="multi_dof"),
                Setpoints.from_positions(hand, stamp, action[row, 6:]),
            )
            for camera in robot.cameras.values():
                bag.write_image(camera.topic, stamp, np.zeros((16, 16, 3), np.uint8))
    convert_sources([tmp_path / "bag"], robot, tmp_path / "dataset")
    (episode,) = read_dataset(tmp_path / "dataset").episodes
    assert episode.state == pytest.approx(state, abs=1e-5) and episode.action == pytest.approx(action, abs=1e-5)
