"""Handovers between command sources, on a simulated clock."""

import numpy as np
import pytest

import fixtures
from policy_core.chunk import Chunk
from policy_core.errors import UnderstudyError
from policy_core.status import Condition, StatusCode
from smoother_harness import TIMES, SmootherHarness
from trajectory_smoother.sources.interface import NamedChunk, create_sources
from trajectory_smoother.state_machine import SmootherState

POLICY_CONDITION = Condition(StatusCode.SCENE_UNFAMILIAR, "top", "the scene is unfamiliar")


class FakeSource:
    """It requests control while it has a `target`, and sends that as a chunk on every poll."""

    topic = "operator"

    def __init__(self, priority=1):
        self.priority = priority
        self.target = None
        self.is_sending = True
        self.conditions = []

    def is_requesting_control(self, now):
        return self.target is not None

    def get_conditions(self, now):
        return self.conditions

    def poll_chunk(self, now):
        if self.is_sending:
            return NamedChunk(fixtures.JOINTS[::-1], Chunk(now, TIMES, np.tile(self.target[::-1], (len(TIMES), 1))))
        return None


def create_harness(**changes):
    source = FakeSource()
    return SmootherHarness(sources={"operator": source}, **changes), source


def test_handover_brakes_to_rest_before_the_next_source_drives():
    harness, source = create_harness()
    assert harness.smoother.active_source == ""
    assert harness.start_moving().smoother.active_source == "policy"
    source.target = harness.positions + [0.2, -0.1, 0.0]
    harness.smoother.policy_conditions = [POLICY_CONDITION]
    handover_index = len(harness.commanded_positions)
    harness.run_for(2, harness.create_ramp)
    assert harness.smoother.active_source == "operator" and harness.positions == pytest.approx(source.target, abs=1e-3)
    speeds = np.abs(np.diff(harness.commanded_positions[handover_index:], axis=0)).max(axis=1) * 100
    assert speeds[0] > 0.3 and speeds[:30].min() < 0.005

    source.target = None
    harness.smoother.policy_conditions = []
    policy_target = harness.positions - 0.1
    harness.run_for(2, lambda: Chunk(harness.now, TIMES, np.tile(policy_target, (len(TIMES), 1))))
    assert harness.smoother.active_source == "policy" and harness.positions == pytest.approx(policy_target, abs=1e-3)
    harness.assert_within_limits()


def test_braking_for_a_handover_does_not_count_toward_the_chunk_timeout():
    harness, source = create_harness(groups__arm__joints__shoulder__acceleration=0.4, groups__arm__max_jump=1)
    harness.start_moving()
    source.target = harness.positions
    assert harness.run_for(2).smoother.state is SmootherState.ARMED


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"is_sending": False}, ("chunk_timeout", "operator")),
        ({"target": np.full(3, np.nan)}, ("chunk_invalid", "operator")),
        ({"target": np.array([1.9, 0.6, 0.6])}, ("chunk_jump", "shoulder")),
        ({"conditions": [Condition(StatusCode.STREAM_STALE, "leader", "")]}, ("stream_stale", "leader")),
    ],
)
def test_source_in_control_is_checked_like_the_policy(changes, expected):
    harness, source = create_harness()
    source.target = harness.start_moving().positions
    vars(source).update(changes)
    harness.assert_stopped(expected[0])
    assert harness.smoother.fault.subject == expected[1] and harness.smoother.active_source == ""


@pytest.mark.parametrize("method_name", ["is_requesting_control", "get_conditions", "poll_chunk"])
def test_exception_in_a_source_is_a_fault(method_name):
    harness, source = create_harness()
    source.target = harness.start_moving().positions
    setattr(source, method_name, lambda now: 1 / 0)
    harness.assert_stopped("source_failed")
    assert "ZeroDivisionError" in harness.smoother.fault.message
    delattr(source, method_name)
    assert harness.enter_state() == []


def test_source_needs_arming_but_no_policy():
    harness, source = create_harness()
    harness.smoother.policy_conditions = [POLICY_CONDITION]
    assert harness.enter_state() == [("scene_unfamiliar", "top")]
    source.target = harness.positions + 0.1
    assert harness.run_for(0.5).commanded_positions == []
    assert harness.enter_state() == [] and harness.run_for(2).positions == pytest.approx(source.target, abs=1e-3)


def test_highest_priority_has_control_except_during_homing():
    sources = {"low": FakeSource(1), "high": FakeSource(2)}
    harness = SmootherHarness(sources=sources, groups__arm__joints__elbow__home=0)
    for source in sources.values():
        source.target = harness.positions
    assert harness.enter_state(SmootherState.HOMING) == [] and harness.run_for(1).smoother.active_source == "homing"
    assert harness.run_for(2).positions[1] == pytest.approx(0, abs=1e-4)
    assert harness.enter_state() == [] and harness.smoother.active_source == "high"


@pytest.mark.parametrize(
    ("name", "expected"), [("policy", "built-in source"), ("leader", "'unknown' is not installed")]
)
def test_invalid_source_entry_is_rejected(name, expected):
    with pytest.raises(UnderstudyError, match=expected):
        create_sources(fixtures.create_robot(sources={name: {"type": "unknown"}}), node=None)
