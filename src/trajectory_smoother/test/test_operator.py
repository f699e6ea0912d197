"""An operator's takeover and teleoperation, on a simulated clock."""

import numpy as np
import pytest

import fixtures
from fixtures import JOINTS
from policy_core.chunk import Chunk
from policy_core.commands.setpoints import Setpoints
from policy_core.status import Condition, StatusCode
from smoother_harness import TIMES, SmootherHarness
from trajectory_smoother.state_machine import SmootherState

UNFAMILIAR = Condition(StatusCode.SCENE_UNFAMILIAR, "top", "the scene is unfamiliar")
GAMEPAD = {"topic": "/joy", "index": 1}
TRAJECTORIES = [{"topic": "/leader", "type": "joint_trajectory"}]


class OperatorHarness(SmootherHarness):
    """On every tick it publishes `leader`, unless that is None, and advances it by `leader_velocity`."""

    leader = None
    leader_velocity = 0.0
    gamepad_buttons = None

    def __init__(self, has_policy=True, changes=None, **operator):
        operator = {"commands": [{"topic": "/leader"}]} | operator
        super().__init__(has_policy=has_policy, operator=operator, **changes or {})

    def report_state(self):
        super().report_state()
        if self.leader is not None:
            self.leader = self.leader + self.leader_velocity / 100
            self.send_command(Setpoints.from_positions(JOINTS, 0, self.leader))
        if self.gamepad_buttons:
            self.smoother.operator.set_gamepad_buttons(self.gamepad_buttons, self.now)

    def send_command(self, setpoints):
        self.smoother.operator.receive_command(self.smoother.robot.operator.commands[0], setpoints, self.now)

    def set_button(self, is_pressed):
        self.smoother.operator.set_button("button", is_pressed)
        return self

    def move_leader(self, displacement, duration):
        self.leader_velocity = np.asarray(displacement) / duration
        self.run_for(duration)
        self.leader_velocity = 0.0
        return self.run_for(0.6)

    def take_over(self, offset):
        """Start with the policy, and end at rest with the leader about `offset` from the robot."""
        self.leader = self.start_moving().positions + offset
        return self.set_button(True).run_for(0.6)


def test_robot_moves_only_with_the_leader_and_converges_to_it():
    harness = OperatorHarness().take_over(np.array([1.0, -1.0, 0.0]))
    start = harness.positions
    assert harness.smoother.driving_source == "operator"
    assert harness.run_for(1).positions == pytest.approx(start, abs=1e-6)
    displacement = harness.move_leader([-0.2, -0.2, -0.2], 1).positions - start
    assert displacement[:2] == pytest.approx([-0.1, -0.3], abs=0.015)
    for direction in 1, -1, 1, -1:
        harness.move_leader([-0.5 * direction, 0.5 * direction, 0], 1)
    assert harness.positions == pytest.approx(harness.leader, abs=5e-3)
    harness.smoother.stop_motion()
    harness.run_for(0.5).assert_within_limits()


def test_aligned_robot_has_little_lag_and_overshoot():
    harness = OperatorHarness(has_policy=False)
    harness.leader = harness.positions
    assert harness.run_for(0.1).enter_state() == []
    harness.leader_velocity = 0.5
    assert (harness.run_for(1).leader - harness.positions).max() < 0.5 * 0.13
    harness.leader_velocity = 0.0
    assert np.max(harness.run_for(1).commanded_positions - harness.leader) < 0.03


def test_encoder_noise_and_glitches_do_not_move_the_robot():
    harness = OperatorHarness().take_over(0.8)
    start, leader = harness.positions, harness.leader
    rng = np.random.default_rng(0)
    for tick in range(200):
        harness.leader = leader + rng.uniform(-0.003, 0.003, 3) - 1.5 * (tick % 50 == 20)
        assert np.abs(harness.run_for(0.01).positions - start).max() < 0.015
    assert harness.smoother.state is SmootherState.ARMED


def test_leader_that_exceeds_the_velocity_limit_causes_no_fault_and_little_overrun():
    harness = OperatorHarness().take_over(0.0)
    harness.leader_velocity = -3.0
    position = harness.run_for(0.5).positions
    harness.leader_velocity = 0.0
    assert np.abs(harness.run_for(1.5).positions - position).max() < 0.2
    assert harness.smoother.state is SmootherState.ARMED
    harness.assert_within_limits()


def test_joint_that_the_operator_does_not_name_keeps_its_command():
    harness = OperatorHarness(commands=TRAJECTORIES, changes={"groups__hand__joints__grip__gripper": True})
    harness.filter_states(lambda positions: np.minimum(positions, [2, 2, 0.3]))  # An object blocks the gripper.
    start = harness.start_moving().set_button(True).run_for(0.6).positions
    harness.send_command(Setpoints(["elbow", "another"], 0, np.array([1.0]), np.array([[start[1] - 0.5, 9]])))
    assert 0.15 < start[1] - harness.run_for(0.5).positions[1] < 0.25
    assert start[2] > 0.5 and harness.run_for(2).positions == pytest.approx(start - [0, 0.5, 0], abs=1e-3)
    harness.send_command(Setpoints.from_positions(["grip"], 0, [-0.4]))
    assert harness.run_for(2).positions[2] == pytest.approx(-0.4, abs=1e-3)


def test_servo_that_commands_the_measured_position_does_not_drift():
    harness = OperatorHarness(commands=TRAJECTORIES).start_moving().set_button(True)
    path = []
    for _ in range(400):
        harness.send_command(Setpoints.from_positions(JOINTS, 0, harness.positions + 0.0))
        path.append(harness.run_for(0.01).positions)
    assert np.ptp(path[60:], axis=0).max() < 0.005


def test_units_and_wrapping_angles_are_converted():
    changes = {"groups__arm__joints__shoulder__continuous": True}
    harness = OperatorHarness(False, changes, commands=[{"topic": "/leader", "unit": "deg"}])
    harness.leader = np.degrees(harness.positions)
    assert harness.run_for(0.1).enter_state() == []
    harness.run_for(0.1).leader[0] += 360
    assert harness.move_leader(np.degrees([0.3] * 3), 1).positions == pytest.approx([0.5] * 3, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"leader": None}, ("stream_stale", "/leader")),
        ({"leader": np.full(3, np.nan)}, ("stream_invalid", "/leader")),
        ({"gamepad_buttons": None}, ("stream_stale", "/joy")),
        ({"gamepad_buttons": [1]}, ("stream_invalid", "/joy")),
    ],
)
def test_failed_input_stops_the_robot_and_never_returns_it_to_the_policy(changes, expected):
    harness = OperatorHarness(button=GAMEPAD)
    harness.leader = harness.start_moving().positions
    harness.gamepad_buttons = [0, 1]
    harness.leader_velocity = 0.5
    assert harness.run_for(0.6).smoother.driving_source == "operator"
    vars(harness).update(changes)
    harness.assert_stopped(expected[0])
    assert harness.smoother.fault.subject == expected[1]


def test_policy_arms_without_the_leader_and_the_button_then_stops_it():
    harness = OperatorHarness().start_moving().set_button(True)
    harness.assert_stopped("stream_missing", "/leader")


def test_unfamiliar_scene_waits_for_the_operator_if_the_robot_file_says_so():
    harness = OperatorHarness(on_policy_stop="wait").start_moving()
    smoother = harness.smoother
    smoother.policy_conditions = [UNFAMILIAR]
    harness.leader = harness.positions
    start = harness.run_for(0.5).positions
    smoother.policy_conditions = []
    harness.move_leader([0.2] * 3, 1).run_for(1, harness.create_ramp)
    assert (smoother.state, smoother.driving_source) == ("armed", "waiting")
    assert harness.positions == pytest.approx(start, abs=1e-6)
    assert harness.set_button(True).run_for(0.2).smoother.driving_source == "operator"
    assert harness.set_button(False).run_for(0.2).smoother.driving_source == "policy"

    harness = OperatorHarness().start_moving()
    harness.smoother.policy_conditions = [UNFAMILIAR]
    harness.assert_stopped("scene_unfamiliar")


def test_teleoperation_with_a_button_holds_while_it_is_released():
    harness = OperatorHarness(has_policy=False, button={"topic": "/pedal"})
    harness.leader = harness.positions
    assert harness.enter_state() == []
    assert harness.move_leader([0.2] * 3, 1).positions == pytest.approx([0.2] * 3)
    assert harness.set_button(True).run_for(0.1).move_leader([0.2] * 3, 1).positions.min() > 0.4
    assert harness.set_button(False).run_for(1).smoother.driving_source == "waiting"


def test_operator_topic_of_a_driver_is_refused():
    with pytest.raises(ValueError, match="a driver's topic"):
        fixtures.create_robot(operator={"commands": [{"topic": "/arm/command"}]})


def test_no_limit_is_passed_in_1000_random_handovers():
    rng = np.random.default_rng(0)
    harness = OperatorHarness()
    smoother = harness.smoother
    counts = {"policy": 0, "operator": 0, "fault": 0}
    while counts["policy"] + counts["operator"] < 1000:
        harness.leader = harness.positions + rng.uniform(-1, 1, 3)
        harness.leader_velocity = rng.uniform(-2, 2, 3)
        if smoother.state is not SmootherState.ARMED:
            assert smoother.fault is None or smoother.fault.code == "stream_stale"
            counts["fault"] += 1
            assert harness.run_for(0.6).enter_state() == []
        source = "policy" if smoother.active_source == "operator" else "operator"
        counts[source] += 1
        path = np.outer(TIMES, rng.uniform(-1, 1, 3))
        harness.set_button(source == "operator").run_for(
            rng.uniform(0.01, 0.3), lambda path=path: Chunk(harness.now, TIMES, harness.positions + path)
        )
        if source == "operator" and rng.random() < 0.1:
            harness.leader = None
            harness.run_for(0.3)
    smoother.stop_motion()
    harness.run_for(1).assert_within_limits()
    assert counts["fault"] > 20 and np.abs(harness.commanded_positions).max() <= 2
    assert np.ptp(harness.commanded_positions, axis=0).min() > 1
