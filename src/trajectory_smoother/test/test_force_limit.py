import numpy as np
import pytest

import fixtures
from smoother_harness import SmootherHarness
from trajectory_smoother.state_machine import SmootherState

BIAS = 70.0


class ForceHarness(SmootherHarness):
    def __init__(self):
        self.force = 0.0
        homes = {f"groups__arm__joints__{name}__home": 0 for name in ("shoulder", "elbow")}
        super().__init__(sensors={"wrist": {"type": "wrench", "topic": "/wrench", "max_force": 40}}, **homes)

    def report_state(self):
        super().report_state()
        if self.force is not None:
            self.smoother.receive_wrench("wrist", fixtures.create_wrench_message(BIAS + self.force), self.now)


def test_one_reading_above_the_limit_brakes_with_the_next_command():
    harness = ForceHarness().start_moving()
    harness.force = 39
    harness.run_for(0.5, harness.create_ramp)
    assert harness.smoother.state is SmootherState.ARMED
    harness.smoother.receive_wrench("wrist", fixtures.create_wrench_message(BIAS - 41), harness.now + 1)
    harness.run_for(0.03, harness.create_ramp)
    # The first position of a command is the current one, so the braking shows in the one after.
    assert np.diff(np.array(harness.commanded_positions)[-4:, 0], 2)[-1] * 100**2 < -0.2
    harness.assert_stopped("force_limit", "reads 41; max_force is 40")


def test_silent_sensor_stops_the_robot_and_prevents_homing():
    harness = ForceHarness().start_moving()
    harness.force = None
    harness.run_for(0.3, harness.create_ramp)
    harness.assert_stopped("stream_stale", "/wrench")
    assert harness.enter_state(SmootherState.HOMING) == [("stream_stale", "/wrench")]


@pytest.mark.parametrize(("later_force", "state"), [(30, "disarmed"), (60, "fault")])
def test_robot_in_contact_may_only_go_home_and_only_while_the_force_does_not_grow(later_force, state):
    harness = ForceHarness().start_moving()
    harness.force = 50
    harness.assert_stopped("force_limit")
    assert harness.enter_state() == [("force_limit", "wrist")]
    assert harness.enter_state(SmootherState.HOMING) == []
    assert harness.run_for(0.2).smoother.state is SmootherState.HOMING
    harness.force = later_force
    assert harness.run_for(8).smoother.state == state
    assert bool(harness.enter_state(SmootherState.HOMING)) == (state == "fault")
