"""The replay's bag and log. The package `policies` tests the launched replay."""

import fixtures
from policy_core.robot.loader import load_robot
from policy_core.status import Condition, StatusCode
from policy_evaluation.replay.replay_log import ReplayLog
from policy_evaluation.replay.replayed_bag import ReplayedBag


def test_goal_is_the_first_cameras_last_frame():
    bag = ReplayedBag(fixtures.SAMPLE_BAG, load_robot("hyundai_left"))
    segment = bag.segments[0]
    (goal,) = bag.read_goal_images()
    front, wrist = bag.read_images(segment, len(segment.episode) - 1)
    assert (goal == front).all() and (goal != wrist).any() and (goal != bag.read_images(segment, 0)[0]).any()


def test_summary_lists_every_fault_code_and_subject_once():
    log = ReplayLog(fixtures.create_robot(), bag=None)
    for code, subject, message in [
        (StatusCode.CHUNK_JUMP, "grip", "first jump"),
        (StatusCode.CHUNK_JUMP, "grip", "second jump"),
        (StatusCode.TRACKING_ERROR, "grip", "blocked"),
    ]:
        log.add_stop(0, Condition(code, subject, message))
    assert log.format_stops() == {"episode 0": "first jump; blocked"}
