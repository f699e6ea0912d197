import numpy as np
import pytest

import fixtures
from policy_core.chunk import Chunk
from smoother_harness import TIMES, SmootherHarness
from trajectory_smoother.state_machine import SmootherState


def wrap_angles(angles):
    return (angles + np.pi) % (2 * np.pi) - np.pi


class WrappingHarness(SmootherHarness):
    def report_state(self):
        self.positions = wrap_angles(self.positions)
        super().report_state()


@pytest.mark.parametrize("convert_targets", [wrap_angles, lambda angles: angles - [2 * np.pi, 0, 0]])
def test_continuous_joint_takes_the_short_way_across_pi(convert_targets):
    joint = fixtures.create_robot_document()["groups"]["arm"]["joints"]["shoulder"] | {
        "continuous": True,
        "position": [-7, 7],
    }
    harness = WrappingHarness(groups__arm__joints__shoulder=joint)
    harness.positions[0] = 2.9
    harness.run_for(1.2)
    start = harness.now

    def create_chunk():
        seconds = (harness.now - start) / fixtures.SECOND + TIMES
        return Chunk(harness.now, TIMES, convert_targets([2.9, 0.2, 0.2] + np.outer(seconds, [0.4, 0, 0])))

    assert harness.enter_state() == []
    harness.run_for(1.5, create_chunk)
    commands = np.array(harness.commanded_positions)[:, 0]
    assert harness.smoother.state is SmootherState.ARMED and np.abs(commands).max() < np.pi + 0.02
    assert np.unwrap(commands)[-1] == pytest.approx(3.5, abs=0.05)
    assert np.abs(np.diff(np.unwrap(commands))).max() < 0.0101
    harness.smoother.stop_motion()
    assert harness.run_for(1).enter_state() == []
    assert harness.smoother.get_positions(harness.now)[0] == pytest.approx(harness.positions[0])
