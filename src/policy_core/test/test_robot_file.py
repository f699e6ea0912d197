import pytest

import fixtures
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import BUILTIN_CONFIG_DIRECTORY, load_robot

TEXT = (BUILTIN_CONFIG_DIRECTORY / "hyundai_left.yaml").read_text()


def test_hyundai_left_limits_are_within_a_fifth_of_the_hardware_limits():
    robot = load_robot("hyundai_left")
    assert (len(robot.joint_names), list(robot.groups), list(robot.cameras)) == (
        26,
        ["arm", "hand"],
        ["front", "wrist"],
    )
    arm = robot.groups["arm"]
    assert (5 * arm.get_limits("velocity") <= [3.141, 3.141, 3.316, 5.41, 5.41, 7.33]).all()
    assert (5 * arm.get_limits("acceleration") <= [4.487, 3.306, 8.29, 18.033, 15.457, 29.32]).all()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-16", "\n"), ("utf-8", "\r\n")])
def test_robot_file_saved_on_windows_is_equal(tmp_path, encoding, newline):
    (tmp_path / "r.yaml").write_text(TEXT, encoding, newline=newline)
    assert load_robot(tmp_path / "r.yaml") == load_robot("hyundai_left")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups__arm__max_jmup": 1}, "groups.arm.max_jmup: unknown key"),
        ({"groups__arm__joints__elbow__velocity": 0}, "elbow.velocity"),
        ({"groups__arm__joints__elbow__velocity": True}, "elbow.velocity"),
        ({"groups__arm__joints__elbow__jerk": float("inf")}, "elbow.jerk"),
        ({"groups__arm__joints__elbow__position": [1, -1]}, "lower below upper"),
        ({"groups__hand__joints": fixtures.create_robot_document()["groups"]["arm"]["joints"]}, "more than one group"),
        ({"groups__hand__command__topic": "/hand/state"}, "a state topic"),
        ({"groups__arm__joints__elbow__home": 3}, "elbow: home, 3, is outside position"),
        ({"groups__arm__command__type": "gripper_action"}, "groups.arm: a gripper_action drives one joint"),
        ({"groups__arm__command__max_effort": 5}, "only a gripper_action"),
        ({"policy__directory": "models"}, "policy.directory: unknown key"),
        ({"cameras__top__topic": "/top image"}, "cameras.top.topic"),
    ],
)
def test_robot_file_error_names_the_key(change, message):
    with pytest.raises(UnderstudyError, match=message):
        load_robot(fixtures.write_robot_file(**change))


def test_duplicate_joint_is_rejected_with_its_line(tmp_path):
    (tmp_path / "r.yaml").write_text(TEXT.replace("      j2:", "      j1:"))
    with pytest.raises(UnderstudyError, match=r"line \d+.*duplicate key \"j1\""):
        load_robot(tmp_path / "r.yaml")


def test_unknown_robot_name_lists_the_builtin_robots():
    with pytest.raises(UnderstudyError, match="hyundai_left"):
        load_robot("hyundai")


def test_policy_directory_is_stored_under_its_released_key():
    assert load_robot(fixtures.write_robot_file(policy__folder="models")).model_dump()["policy"]["folder"] == "models"
