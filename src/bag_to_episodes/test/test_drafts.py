"""What `inspect --suggest-robot` infers from a bag, and when it refuses to guess."""

import json

import numpy as np
import pytest
from recordings import JOINTS, RATE, compute_positions, create_array_stream, create_state_stream, write_bag

import fixtures
from bag_to_episodes.bags.bag_files import find_bags
from bag_to_episodes.conversion.convert import convert_sources
from bag_to_episodes.conversion.sources import open_bag_source
from bag_to_episodes.inspection.suggest import suggest_robot
from episode_io.read import read_dataset
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot


def draft_robot(directory, streams, seconds=4, **options):
    text = suggest_robot(write_bag(directory / "bag", streams, seconds), **options)
    (directory / "robot.yaml").write_text(text)
    return load_robot(directory / "robot.yaml"), text


def convert_draft(directory, robot):
    convert_sources([directory / "bag"], robot, directory / "dataset")
    return read_dataset(directory / "dataset").episodes[0]


def test_draft_is_marked_and_removing_the_mark_does_not_block_appending(tmp_path):
    robot, text = draft_robot(tmp_path, {})
    assert robot.draft and "delete the line `draft: true`" in text
    convert_draft(tmp_path, robot)
    second_bag = write_bag(tmp_path / "second", {"/state": create_state_stream(lambda t: compute_positions(t + 0.5))})
    assert convert_sources([second_bag], robot.model_copy(update={"draft": False}), tmp_path / "dataset")["added"] == 1


@pytest.mark.parametrize(("factor", "unit"), [(1, "rad"), (180 / np.pi, "deg")])
def test_array_is_drafted_in_the_controllers_order_and_unit(tmp_path, factor, unit):
    robot, _ = draft_robot(
        tmp_path, {"/commands": create_array_stream(lambda t: factor * compute_positions(t + 0.1)[[2, 0, 1]])}
    )
    (group,) = robot.groups.values()
    assert (list(group.joints), group.state.unit, group.command.unit) == (["wrist", "base", "elbow"], "rad", unit)
    episode = convert_draft(tmp_path, robot)
    assert episode.action[:-1] == pytest.approx(episode.state[1:], abs=1e-5)


def test_array_that_fits_no_order_is_rejected(tmp_path):
    with pytest.raises(UnderstudyError, match="/commands does not match /state"):
        draft_robot(
            tmp_path, {"/commands": create_array_stream(lambda t: [2.5 + np.cos(3 * t), 0.1 * t, -2 - np.sin(t)])}
        )


def test_velocity_commands_are_omitted_with_a_warning(tmp_path):
    robot, text = draft_robot(
        tmp_path,
        {"/commands": create_array_stream(lambda t: 50 * (compute_positions(t + 0.02) - compute_positions(t)))},
    )
    assert robot.groups["arm"].command.topic == "/fill_in/arm" and "left out /commands" in text


@pytest.mark.parametrize("factor", [1, 180 / np.pi])
def test_gripper_in_percent_gets_a_separate_scale_and_commands_take_the_states_unit(tmp_path, factor):
    state = create_state_stream(lambda t: [*(factor * compute_positions(t)), 40], [*JOINTS, "gripper"])
    robot, _ = draft_robot(tmp_path, {"/state": state})
    assert all(group.command.factor == group.state.factor for group in robot.groups.values())
    assert convert_draft(tmp_path, robot).state[10] == pytest.approx([*compute_positions(1), 0.4], abs=1e-6)


def test_one_large_unnamed_joint_needs_the_unit_option(tmp_path):
    streams = {"/state": create_state_stream(lambda t: [*compute_positions(t), 40], [*JOINTS, "j4"])}
    with pytest.raises(UnderstudyError, match=r"ambiguous: j4 .*--state-unit"):
        draft_robot(tmp_path / "refused", streams)
    robot, _ = draft_robot(tmp_path, streams, state_unit="rad")
    assert [group.state.factor for group in robot.groups.values()] == [1, 0.01]


def compute_jaw(seconds):
    return np.clip(2 * (seconds - 1), 0, 0.5)


GRIPPER_COMMANDS = {
    "action": {"/tool/action/goals": create_state_stream({0: [0], 1: [0.8]}.get, ["j4"])},
    "separate array": {"/tool/commands": create_array_stream(lambda t: [0.8 if t >= 1 else 0])},
    "arm's array": {"/commands": create_array_stream(lambda t: [*compute_positions(t + 0.1), 0.8 if t >= 1 else 0])},
}


@pytest.mark.parametrize("interface", GRIPPER_COMMANDS)
def test_open_close_gripper_is_marked_and_can_close_promptly(tmp_path, interface):
    streams = {
        "/state": create_state_stream(lambda t: [*compute_positions(t), compute_jaw(t)], [*JOINTS, "j4"]),
        "/commands": create_array_stream(lambda t: compute_positions(t + 0.1)),
    }
    robot, text = draft_robot(tmp_path, streams | GRIPPER_COMMANDS[interface])
    joints = {name: joint for group in robot.groups.values() for name, joint in group.joints.items()}
    assert [name for name, joint in joints.items() if joint.gripper] == ["j4"]
    assert joints["j4"].position[1] >= 0.8 and 0.8 / joints["j4"].velocity <= 0.25
    assert ("parallel_gripper_action" in text) == (interface == "action")
    assert convert_draft(tmp_path, robot).action[-1, 3] == pytest.approx(0.8)


def test_two_arms_with_the_same_joint_names_need_a_choice(tmp_path):
    streams = {"/right/state": create_state_stream(lambda t: -compute_positions(t))}
    with pytest.raises(UnderstudyError, match=r"/right/state and /state give different positions"):
        draft_robot(tmp_path / "refused", streams)
    assert draft_robot(tmp_path, streams, excluded_topics=["/state"])[0].groups["right"].state.topic == "/right/state"


def test_follower_is_the_state_even_when_its_leader_is_faster(tmp_path):
    streams = {
        "/other": create_state_stream(lambda t: compute_positions(t + 0.2)),
        "/state": create_state_stream(lambda t: None if round(t * RATE) % 2 else compute_positions(t)),
    }
    robot, text = draft_robot(tmp_path, streams)
    assert [group.state.topic for group in robot.groups.values()] == ["/state"] and "left out /other" in text


def test_limits_ignore_initial_zeros_and_wraps(tmp_path):
    def compute_state(seconds):
        return (
            [*compute_positions(seconds)[:2], (0.3 * seconds - 0.5) % (2 * np.pi) - np.pi] if seconds else np.zeros(3)
        )

    joints = draft_robot(tmp_path, {"/state": create_state_stream(compute_state)})[0].groups["arm"].joints
    assert [joint.continuous for joint in joints.values()] == [False, False, True]
    assert joints["wrist"].velocity == 0.36 and joints["elbow"].position[1] < -0.4


def test_real_hand_on_an_array_keeps_its_order_and_its_stalling_fingers_are_marked(tmp_path):
    frames = json.loads(fixtures.get_real_data("hyundai-left-joints/episode.json").read_text())["frames"]
    state, action = (np.array([frame[key] for frame in frames]) for key in ("state", "action"))
    names = [f"j{index}" for index in range(26)]
    streams = {
        "/state": create_state_stream(lambda t: state[round(30 * t)], names),
        "/arm/commands": create_array_stream(lambda t: action[round(30 * t), :6]),
        "/dg5f/commands": create_array_stream(lambda t: action[round(30 * t), 6:]),
    }
    robot, _ = draft_robot(tmp_path, streams, seconds=19)
    assert not robot.groups["arm"].gripper_mask.any() and robot.groups["dg5f"].joints["j16"].gripper
    assert list(robot.groups["arm"].joints) + list(robot.groups["dg5f"].joints) == names
    assert convert_draft(tmp_path, robot).action[100, 6:] == pytest.approx(action[300, 6:], abs=1e-6)


def test_draft_of_the_sample_bag_converts_it_as_the_builtin_file_does(tmp_path):
    (tmp_path / "robot.yaml").write_text(suggest_robot(fixtures.SAMPLE_BAG))
    actions = []
    for robot in load_robot(tmp_path / "robot.yaml"), load_robot("hyundai_left"):
        with open_bag_source(find_bags(fixtures.SAMPLE_BAG)[0], robot) as source:
            assert not source.errors
            actions.append(dict(zip(robot.joint_names, source.dataset.episodes[0].action.T.tolist(), strict=True)))
    assert actions[0] == actions[1]
