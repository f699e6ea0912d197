"""The smoother's states and watchdogs, on a simulated clock."""

import numpy as np
import pytest

import fixtures
from fixtures import JOINTS, SECOND, T0
from policy_core.chunk import Chunk
from policy_core.errors import UnderstudyError
from policy_core.status import Condition, StatusCode
from smoother_harness import TIMES, SmootherHarness
from trajectory_smoother.control.planner import Planner, PlanningError
from trajectory_smoother.state_machine import Smoother, SmootherState

FROZEN = Condition(StatusCode.CAMERA_FROZEN, "top", "camera top is frozen")


def test_smoother_sends_nothing_before_arming():
    harness = SmootherHarness(groups__hand__command__after_stop="hold")
    assert harness.run_for(1, harness.create_ramp).commanded_positions == []


def test_shuffled_and_extra_joints_give_the_same_commands():
    shuffled = SmootherHarness()
    ordered = SmootherHarness()
    shuffled.arm_joint_names = ["unknown", "elbow", "shoulder"]
    shuffled.positions[1] = ordered.positions[1] = 0.25
    assert np.array_equal(shuffled.start_moving().commanded_positions, ordered.start_moving().commanded_positions)
    assert ordered.positions[0] > 0.55


def test_missing_joint_is_named_and_prevents_commands():
    harness = SmootherHarness()
    harness.arm_joint_names = ["shoulder"]
    assert harness.run_for(0.3).enter_state() == [("joint_missing", "elbow")]
    assert harness.run_for(1, harness.create_ramp).commanded_positions == []


def test_arming_requires_joint_states():
    conditions = Smoother(fixtures.create_robot()).enter_state(SmootherState.ARMED, T0)
    assert fixtures.get_codes(conditions) == [("stream_missing", "/arm/state"), ("stream_missing", "/hand/state")]


def test_distant_first_target_is_rejected():
    harness = SmootherHarness()
    harness.enter_state()
    assert harness.run_for(1, lambda: harness.create_ramp(offset=1.5)).commanded_positions == []
    assert harness.smoother.fault.code == "chunk_jump"


def test_position_in_the_wrong_unit_prevents_arming():
    harness = SmootherHarness()
    harness.positions[0] = 90
    assert harness.run_for(0.1).enter_state() == [("joint_out_of_range", "shoulder")]


def test_planning_failure_still_brakes_the_arm(monkeypatch):
    def raise_planning_error(*_):
        raise PlanningError("no profile")

    harness = SmootherHarness().start_moving()
    monkeypatch.setattr(Planner, "_solve_trajectory", raise_planning_error)
    harness.assert_stopped("planning_failed")


@pytest.mark.parametrize("latency", [0, 0.1, 0.3])
def test_late_chunks_that_disagree_never_reverse_the_arm(latency):
    harness = SmootherHarness().start_moving(latency)
    offsets = iter([0.025, -0.025] * 10)
    harness.run_for(2, lambda: harness.create_ramp(latency, next(offsets)))
    assert harness.smoother.state is SmootherState.ARMED and (np.diff(harness.commanded_positions, axis=0) > 0).all()
    assert harness.positions == pytest.approx(harness.create_ramp().positions[0], abs=0.02)


def test_smoother_faults_on_chunk_timeout():
    harness = SmootherHarness().start_moving().run_for(0.42)
    assert harness.smoother.state is SmootherState.FAULT
    harness.assert_stopped("chunk_timeout")


def test_chunk_that_arrives_after_its_last_step_is_a_fault():
    harness = SmootherHarness().start_moving().run_for(0.1)
    harness.run_for(0.4, lambda: Chunk(harness.now - SECOND // 20, TIMES[:1], harness.positions[None]))
    harness.assert_stopped("chunk_timeout", "after its last step")


def test_policy_condition_is_a_fault():
    harness = SmootherHarness().start_moving()
    harness.smoother.policy_conditions = [FROZEN]
    harness.assert_stopped("camera_frozen")
    assert harness.enter_state() == [("camera_frozen", "top")]


def test_rearming_starts_from_the_measured_positions():
    harness = SmootherHarness().start_moving()
    old_chunk = harness.create_ramp()
    harness.smoother.stop_motion()
    assert harness.enter_state() == [("braking", "")]
    harness.run_for(0.5).positions[:] = 0.5
    harness.run_for(0.1).commanded_positions.clear()
    assert harness.enter_state() == []
    assert harness.run_for(0.2, lambda: old_chunk).commanded_positions == []
    harness.run_for(1, lambda: Chunk(harness.now, TIMES, np.full((24, 3), 0.5)))
    assert np.array(harness.commanded_positions) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("names", "value", "expected_text"),
    [
        (JOINTS, np.nan, "NaN"),
        (JOINTS, np.inf, "infinity"),
        (JOINTS, 0.0, "all zeros"),
        (JOINTS, 1.9, "jump"),
        (["shoulder", "elbow", "claw"], 0.7, "claw, grip"),
    ],
)
def test_invalid_chunk_never_reaches_the_robot(names, value, expected_text):
    harness = SmootherHarness().start_moving().run_for(0.05)
    chunk = harness.create_ramp()
    previous_positions = harness.positions
    chunk.positions[5] = value
    harness.smoother.receive_chunk(names, chunk, harness.now)
    harness.assert_stopped("chunk_jump" if expected_text == "jump" else "chunk_invalid", expected_text)
    assert np.abs(harness.positions - previous_positions).max() < 0.05


def test_chunk_joints_are_matched_by_name():
    harness = SmootherHarness()
    harness.enter_state()
    harness.smoother.receive_chunk(
        JOINTS[::-1], Chunk(harness.now, TIMES, np.tile([0.2, 0.2, 0.21], (24, 1))), harness.now
    )
    assert harness.run_for(0.45).positions == pytest.approx([0.21, 0.2, 0.2], abs=1e-3)


def test_blocked_arm_causes_a_tracking_fault():
    harness = SmootherHarness().start_moving()
    harness.is_blocked = True
    harness.run_for(1, harness.create_ramp).assert_stopped("tracking_error")
    assert (harness.commanded_positions[-1] - harness.positions).max() < 0.15 + 0.05


def test_braking_starts_within_one_period_of_a_timeout():
    harness = SmootherHarness().start_moving()  # its last chunk came 90 ms ago
    assert harness.run_for(0.41).smoother.state is SmootherState.ARMED
    assert harness.run_for(0.01).smoother.state is SmootherState.FAULT
    speeds = np.diff(np.array(harness.run_for(0.02).commanded_positions)[-4:, 0]) * 100
    assert speeds[0] == pytest.approx(0.4, abs=2e-3) and np.diff(speeds)[1] == pytest.approx(-40 * 0.01**2, rel=0.05)


def test_suspended_smoother_faults_when_it_resumes():
    harness = SmootherHarness().start_moving()
    harness.now += SECOND // 3
    harness.report_state()
    harness.smoother.receive_chunk(JOINTS, harness.create_ramp(), harness.now)
    assert harness.smoother.fault.code == "deadline_missed"


@pytest.mark.parametrize(("offset", "expected_text"), [(5, "5.00 s in the future"), (-5, "5.00 s in the past")])
def test_states_from_another_clock_are_a_fault(offset, expected_text):
    harness = SmootherHarness().start_moving()
    update_state = harness.smoother.joints.update_state
    harness.smoother.joints.update_state = lambda *message: update_state(
        *message[:3], harness.now + offset * SECOND, harness.now
    )
    harness.assert_stopped("stamp_invalid", f"/arm/state is stamped {expected_text}")


def test_reversed_clock_is_a_fault():
    harness = SmootherHarness().start_moving()
    harness.now -= 5 * SECOND
    harness.run_for(0.01).commanded_positions.pop()  # no time passed for that period
    harness.assert_stopped("clock_reversed")


def test_every_trajectory_ends_at_rest():
    for setpoints in SmootherHarness().start_moving().commands["arm"]:
        assert not setpoints.velocities[-1].any() and (np.diff(setpoints.times) > 0).all()
        slopes = np.diff(setpoints.positions, axis=0) / np.diff(setpoints.times)[:, None]
        assert slopes == pytest.approx((setpoints.velocities[1:] + setpoints.velocities[:-1]) / 2, abs=0.01)


def test_stop_input_brakes_and_prevents_motion_until_it_is_cleared():
    harness = SmootherHarness(groups__arm__joints__elbow__home=0).start_moving()
    harness.smoother.set_stop_input(True)
    harness.assert_stopped("stop_requested")
    assert harness.enter_state() == harness.enter_state(SmootherState.HOMING) == [("stop_requested", "smoother/stop")]
    harness.smoother.set_stop_input(False)
    assert harness.run_for(0.1).smoother.state is SmootherState.FAULT and harness.enter_state() == []


def test_homing_is_slow_and_straight_without_a_policy_and_skips_groups_without_a_home():
    harness = SmootherHarness(groups__arm__joints__shoulder__home=1.0, groups__arm__joints__elbow__home=-0.2)
    harness.smoother.policy_conditions = [FROZEN]
    assert harness.enter_state(SmootherState.HOMING) == [] and harness.enter_state() == [("state_conflict", "homing")]
    path = np.array(harness.run_for(8, harness.create_ramp).commanded_positions)
    assert harness.smoother.state is SmootherState.DISARMED
    assert harness.positions == pytest.approx([1, -0.2, 0.2], abs=1e-4)
    assert np.abs(np.diff(path, axis=0)).max() * 100 <= 0.251 and not harness.commands["hand"]
    assert path[:, 0] - 0.2 == pytest.approx(-2 * (path[:, 1] - 0.2), abs=1e-3)
    harness.assert_within_limits()


def test_homing_has_the_watchdogs_of_any_motion():
    assert SmootherHarness().enter_state(SmootherState.HOMING) == [("home_undefined", "tiny")]
    harness = SmootherHarness(groups__arm__joints__elbow__home=1)
    harness.enter_state(SmootherState.HOMING)
    harness.is_blocked = True
    harness.run_for(3).assert_stopped("tracking_error")


def test_speed_scales_the_policy_and_the_velocity_limit():
    harness = SmootherHarness(groups__arm__max_jump=5, groups__hand__max_jump=5).start_moving()
    with pytest.raises(UnderstudyError, match="Only speed"):
        harness.smoother.reconfigure(
            harness.smoother.robot.model_copy(update={"smoother": fixtures.create_robot(smoother__rate=50).smoother})
        )
    harness.smoother.reconfigure(
        fixtures.create_robot(groups__arm__max_jump=5, groups__hand__max_jump=5, smoother__speed=0.25)
    )
    for velocity, expected in (0.4, 0.1), (-3, -0.25):
        harness.run_for(
            3, lambda velocity=velocity: Chunk(harness.now, TIMES, harness.positions + velocity * TIMES[:, None])
        )
        assert np.abs(np.diff(harness.commanded_positions[-50:], axis=0)).max() * 100 <= 0.25 + 1e-6
        assert (harness.commanded_positions[-1] - harness.commanded_positions[-51]) * 2 == pytest.approx(
            expected, rel=0.15
        )
    harness.smoother.stop_motion()
    harness.run_for(1).assert_within_limits()


def test_command_delay_advances_the_plan_and_is_not_a_tracking_error():
    harness = SmootherHarness(groups__arm__command__delay=0.2, groups__arm__max_tracking_error=0.06)
    history = harness.commanded_positions
    harness.filter_states(
        lambda positions: np.append(history[-20][:2] if len(history) >= 20 else [0.2] * 2, positions[2])
    )
    harness.enter_state()

    def create_chunk():
        seconds = harness.elapsed + TIMES
        return Chunk(harness.now, TIMES, np.outer(0.2 + 0.4 * (seconds - np.tanh(seconds)), np.ones(3)))

    harness.run_for(3.5, create_chunk)
    assert harness.smoother.state is SmootherState.ARMED
    assert harness.positions[0] - harness.positions[2] == pytest.approx(0.4 * 0.2, abs=1e-3)


def test_hand_at_its_limits_does_not_slow_the_arm():
    unconstrained = SmootherHarness().start_moving()
    slow = SmootherHarness(groups__hand__joints__grip__velocity=0.2).start_moving()
    assert slow.positions[2] < unconstrained.positions[2] - 0.15
    assert np.array_equal(np.array(slow.commanded_positions)[:, :2], np.array(unconstrained.commanded_positions)[:, :2])


def test_gripper_gets_rate_limited_goals_in_its_scale_and_none_at_rest():
    harness = SmootherHarness(
        groups__hand__command={"topic": "/hand", "type": "gripper_action", "scale": 0.5},
        groups__hand__max_jump=1.0,
        groups__hand__max_tracking_error=1.0,
    )
    harness.enter_state()
    goals = harness.run_for(3, lambda: Chunk(harness.now, TIMES, np.tile([0.2, 0.2, 1], (24, 1)))).commands["hand"]
    assert np.diff([goal.stamp for goal in goals]).min() >= SECOND // 10 and goals[-1].stamp < T0 + 2 * SECOND
    assert goals[-1].positions[0, 0] == pytest.approx(0.5, abs=0.02)
