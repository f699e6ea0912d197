import numpy as np
import pytest

import fixtures
from fixtures import SECOND, T0
from policy_core.chunk import Chunk
from policy_core.robot.loader import load_robot
from trajectory_smoother.control.group_tracker import GroupTracker

TICK = SECOND // 100
TIMES = np.arange(24) / 30


def track_plan(robot, name, start_positions, get_targets, duration):
    """Positions at 100 Hz, with a new plan every tenth tick."""
    tracker = GroupTracker(robot.groups[name], robot.smoother, np.array(start_positions, float), T0)
    path = []
    for tick in range(round(duration * 100)):
        now = T0 + tick * TICK
        if tick % 10 == 0:
            plan = Chunk(now, TIMES, get_targets(tick / 100 + TIMES[:, None], tracker.motion.sample_at(now)[0]))
        tracker.advance_time(now)
        tracker.follow_plan(plan, now)
        path.append(tracker.motion.sample_at(now)[0])
    # Then the smoother is killed, and the controller executes its last command to the end.
    return np.array(path + [tracker.motion.sample_at(now, tick / 100)[0] for tick in range(1, 150)])


def assert_within_limits(path, group):
    lower, upper = group.get_limits("position").T
    assert (path >= lower - 1e-8).all() and (path <= upper + 1e-8).all()
    for order, quantity in enumerate(["velocity", "acceleration", "jerk"], 1):
        assert (np.abs(np.diff(path, order, axis=0)) * 100**order <= group.get_limits(quantity) * 1.001).all(), quantity
    assert (path[-1] == path[-2]).all()


def test_full_speed_ends_at_a_target_just_inside_the_limit():
    path = track_plan(fixtures.create_robot(), "arm", [0, 0], lambda times, _: np.full((24, 2), [1.99, 2.0]), 5)
    assert_within_limits(path, fixtures.create_robot().groups["arm"])
    assert np.diff(path[:, 0]).max() * 100 > 0.85 and path[-1] == pytest.approx([1.99, 2.0], abs=1e-4)


def test_feasible_plan_is_followed_without_lag():
    def get_wave(times):
        return 0.3 * np.sin(times * [1, 1.5]) ** 3

    path = track_plan(fixtures.create_robot(), "arm", [0, 0], lambda times, _: get_wave(times), 5)
    assert np.abs(path[:500] - get_wave(np.arange(500)[:, None] / 100)).max() < 1e-3


@pytest.mark.parametrize("error", [0.01, 0.3])
def test_step_response_has_under_3_percent_overshoot(error):
    path = track_plan(load_robot("hyundai_left"), "arm", [0] * 6, lambda times, _: np.full((24, 6), error), 4)
    assert path[-1] == pytest.approx(error, abs=1e-4) and path.max() < error * 1.03 and path.min() >= 0


def test_late_tick_causes_no_step_for_a_streaming_driver():
    robot = fixtures.create_robot()
    tracker = GroupTracker(robot.groups["hand"], robot.smoother, np.zeros(1), T0)
    for now in range(T0, T0 + SECOND, TICK):
        tracker.advance_time(now)
        tracker.follow_plan(Chunk(now, TIMES, np.full((24, 1), 2.0)), now)
    previous_positions = tracker.motion.sample_at(now)[0]
    tracker.advance_time(now + SECOND // 2)
    assert 0 < tracker.motion.sample_at(now + SECOND // 2)[0] - previous_positions <= 0.02


def test_joint_whose_range_excludes_zero_is_tracked():
    robot = fixtures.create_robot(groups__arm__joints__elbow__position=[1, 2])
    assert track_plan(robot, "arm", [0, 1.2], lambda times, _: np.full((24, 2), 1.5), 4)[-1] == pytest.approx(
        1.5, abs=1e-4
    )
