"""Unintended motion, and false alarms, on a simulated clock."""

import numpy as np
import pytest

import fixtures
from fixtures import JOINTS, SECOND, T0
from policy_core.chunk import Chunk
from smoother_harness import TIMES, SmootherHarness
from trajectory_smoother.control.controller_clock import ControllerState
from trajectory_smoother.drivers.position_hold import PositionHold
from trajectory_smoother.state_machine import SmootherState

GRIPPERS = {
    "gripper_action": {"groups__hand__command": {"topic": "/hand", "type": "gripper_action"}},
    "parallel_gripper_action": {"groups__hand__command": {"topic": "/hand", "type": "parallel_gripper_action"}},
    "marked joint": {"groups__hand__joints__grip__gripper": True},
}


def create_grasp_chunk(harness, arm_velocity=0.0):
    positions = 0.2 + np.outer(arm_velocity * (harness.elapsed + TIMES), [1, 1, 0])
    positions[:, 2] = 1.8
    return Chunk(harness.now, TIMES, positions)


@pytest.mark.parametrize("gripper", GRIPPERS)
def test_gripper_steps_and_stalls_with_default_settings(gripper):
    harness = SmootherHarness(**GRIPPERS[gripper])
    harness.filter_states(lambda positions: np.minimum(positions, 0.5))
    harness.enter_state()
    harness.run_for(3, lambda: create_grasp_chunk(harness))
    assert harness.smoother.state is SmootherState.ARMED and harness.positions[2] == pytest.approx(1.8, abs=0.05)


def test_gripper_action_keeps_an_explicit_tolerance():
    harness = SmootherHarness(**GRIPPERS["gripper_action"], groups__hand__max_tracking_error=0.5)
    harness.filter_states(lambda positions: np.minimum(positions, 0.5))
    harness.enter_state()
    harness.run_for(3, lambda: create_grasp_chunk(harness))
    assert fixtures.get_codes([harness.smoother.fault]) == [("tracking_error", "grip")]


def test_collision_releases_the_arm_and_keeps_the_grip():
    harness = SmootherHarness(**GRIPPERS["marked joint"])
    harness.filter_states(lambda positions: np.minimum(positions, [1.4, 9, 0.5]))
    harness.enter_state()
    harness.run_for(5, lambda: create_grasp_chunk(harness, 0.5)).assert_stopped("tracking_error", "shoulder")
    assert np.array(harness.commanded_positions)[:, 0].max() > 1.55
    assert harness.positions[[0, 2]] == pytest.approx([1.4, 1.8], abs=1e-3)


def test_collision_while_braking_releases_the_arm():
    harness = SmootherHarness(groups__arm__max_tracking_error=0.02).start_moving()
    contact_position = harness.positions[0]
    harness.filter_states(lambda positions: np.minimum(positions, [contact_position, 9, 9]))
    harness.smoother.stop_motion()
    assert harness.run_for(2).positions[0] == pytest.approx(contact_position) and harness.smoother.is_idle


def test_corrupt_state_is_not_followed_after_a_tracking_fault():
    harness = SmootherHarness().start_moving()
    start = harness.positions
    harness.filter_states(lambda positions: positions - 1.5)
    harness.run_for(0.2, harness.create_ramp).assert_stopped("tracking_error")
    assert (harness.positions >= start).all()


@pytest.mark.parametrize("relay_period", [2, 10])
@pytest.mark.parametrize("is_blocked", [False, True])
def test_relayed_state_faults_only_for_a_blocked_arm(relay_period, is_blocked):
    """A 5 Hz report_state, restamped every `relay_period` ticks."""
    harness = SmootherHarness()
    report_state = harness.report_state
    relay = {"reported": harness.positions}

    def report_relayed():
        tick = (harness.now - T0) * 100 // SECOND
        if tick % 20 == 1:
            relay["reported"] = np.minimum(harness.positions, 0.9 if is_blocked else 9)
        if tick % relay_period == 0:
            commanded = harness.positions
            harness.positions = relay["reported"]
            report_state()
            harness.positions = commanded

    def create_chunk():
        seconds = harness.elapsed + TIMES
        return Chunk(harness.now, TIMES, np.outer(0.2 + 0.85 * (seconds - np.tanh(2 * seconds) / 2), np.ones(3)))

    harness.report_state = report_relayed
    harness.enter_state()
    harness.run_for(2.2, create_chunk)
    if is_blocked:
        assert harness.smoother.fault.code == "tracking_error"
    else:
        assert harness.smoother.state is SmootherState.ARMED and harness.positions.min() > 1.6


def test_chunks_from_old_observations_cause_a_fault():
    harness = SmootherHarness(smoother__speed=0.2).start_moving()
    start = harness.now
    harness.run_for(1.5, lambda: Chunk((start + harness.now) // 2, TIMES, np.tile(harness.positions, (24, 1))))
    assert harness.smoother.state is SmootherState.ARMED
    harness.run_for(0.7, lambda: Chunk((start + harness.now) // 2, TIMES, np.tile(harness.positions, (24, 1))))
    harness.assert_stopped("chunk_timeout", "observation over 1 s old")


@pytest.mark.parametrize("factor", [0, 0.3, 0.5])
def test_every_group_follows_the_slowest_controllers_speed_scaling(factor):
    harness = SmootherHarness()
    harness.smoother.clocks["arm"].update_state(ControllerState(harness.now, 0, factor), harness.now)
    harness.enter_state()

    def create_chunk():
        start = 0.2 + 0.4 * factor * harness.elapsed
        return Chunk(harness.now, TIMES, np.outer(start + 0.4 * TIMES, np.ones(3)))

    assert harness.run_for(3, create_chunk).positions == pytest.approx(create_chunk().positions[0], abs=2e-3)
    assert harness.smoother.state is SmootherState.ARMED


def test_controller_that_resumes_after_a_late_fault_gets_no_old_command():
    harness = SmootherHarness()
    report_state = harness.report_state
    controller = {"stamp": T0, "is_receiving": True}

    def report_controller_state():
        if controller["is_receiving"] and harness.commands["arm"]:
            controller["stamp"] = harness.commands["arm"][-1].stamp
        harness.smoother.clocks["arm"].update_state(
            ControllerState(harness.now, harness.now - controller["stamp"], 1), harness.now
        )
        report_state()

    harness.report_state = report_controller_state
    harness.run_for(0.1).start_moving()
    controller["is_receiving"] = False
    command_count = len(harness.commands["arm"])
    assert command_count > 90
    assert fixtures.get_codes([harness.run_for(2, harness.create_ramp).smoother.fault]) == [
        ("command_late", "/arm/command")
    ]
    controller["stamp"] = harness.now  # another node's trajectory starts
    assert len(harness.run_for(0.5).commands["arm"]) == command_count


def test_draft_moves_only_a_simulated_robot():
    changes = {"draft": True, "groups__arm__joints__elbow__home": 0}
    assert (
        SmootherHarness(**changes).enter_state()
        == SmootherHarness(**changes).enter_state(SmootherState.HOMING)
        == [("robot_file_draft", "tiny")]
    )
    assert SmootherHarness("/sim", **changes).enter_state() == SmootherHarness("/replay", **changes).enter_state() == []


def test_sim_home_moves_only_a_simulated_robot():
    assert SmootherHarness(groups__arm__joints__elbow__sim_home=0.3).enter_state(SmootherState.HOMING) == [
        ("home_undefined", "tiny")
    ]
    for namespace, expected in ("/sim", 0.3), ("", 0.1):
        harness = SmootherHarness(
            namespace, groups__arm__joints__elbow__sim_home=0.3, groups__arm__joints__elbow__home=0.1
        )
        assert harness.enter_state(SmootherState.HOMING) == []
        assert harness.run_for(2).positions[1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("key", "value", "default"), [("unit", "deg", "rad"), ("scale", 0.5, 1.0)])
def test_positional_command_needs_an_explicit_unit_if_the_state_has_one(key, value, default):
    changes = {"groups__arm__command__type": "float_array", f"groups__arm__state__{key}": value}
    assert SmootherHarness(**changes).enter_state() == [("driver_mismatch", "/arm/command")]
    for command_value in value, default:
        assert SmootherHarness(**changes, **{f"groups__arm__command__{key}": command_value}).enter_state() == []


def test_second_state_publisher_prevents_arming():
    harness = SmootherHarness()
    harness.positions[1] = 1.0
    harness.filter_states(lambda positions: positions * ((harness.now - T0) % (SECOND // 10) != 0))
    assert ("joint_discontinuous", "elbow") in harness.run_for(0.55).enter_state()


def test_zero_chunk_is_accepted_near_zero():
    harness = SmootherHarness()
    harness.positions[:] = 0
    harness.run_for(0.1).enter_state()
    harness.smoother.receive_chunk(JOINTS, Chunk(harness.now, TIMES, np.zeros((24, 3))), harness.now)
    assert harness.smoother.state is SmootherState.ARMED


def test_hold_follows_a_moved_arm_but_not_its_sag():
    hold = PositionHold(fixtures.create_robot().groups["arm"])
    command = np.array([0.5, 0.5])
    assert hold.update_target(command, T0) is None
    hold.record_command(command, T0)
    assert hold.update_target(command, T0) is None
    later = T0 + SECOND
    assert hold.update_target(command - 0.1, later) == pytest.approx(command)
    assert hold.update_target(np.array([1.5, 0.4]), later) == pytest.approx([1.5, 0.4])
    assert hold.update_target(np.full(2, np.nan), later) is None
    assert hold.update_target(np.array([1.45, 0.4]), later) == pytest.approx([1.45, 0.4])


def test_hold_yields_to_another_nodes_command():
    hold = PositionHold(fixtures.create_robot().groups["arm"])
    command = np.array([0.5, 0.5])
    hold.record_command(command, T0)
    hold.observe_command(command.copy())
    assert hold.update_target(command, T0 + SECOND) is not None
    hold.observe_command(command + 0.01)
    assert hold.update_target(command, T0 + SECOND) is None
