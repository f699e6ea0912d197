"""The simulated trajectory controller, and the interpolation of a real controller's output."""

import numpy as np
import pytest

from fixtures import SECOND, T0
from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from robot_sim.ros2_control import get_trajectory_groups
from robot_sim.simulation.controller import ControllerOutput, TrajectoryController


def test_controller_output_preserves_velocity_under_jitter():
    output = ControllerOutput(SECOND // 100)
    for milliseconds in 0, 9, 27, 28, 40:
        output.add_sample(T0 + milliseconds * 10**6, np.array([2 * milliseconds / 1000]))
    assert np.ravel(output.sample_at(T0 + 25 * 10**6)) == pytest.approx([0.05, 2])
    assert np.ravel(output.sample_at(T0 + SECOND)) == pytest.approx([0.08, 0])
    assert np.ravel(output.sample_at(T0 - SECOND)) == pytest.approx([0, 0])


def test_ros2_control_rejects_a_robot_without_a_trajectory_group():
    with pytest.raises(UnderstudyError, match="needs a joint_trajectory group"):
        get_trajectory_groups(load_robot("iris"))


def test_controller_follows_the_cubic_through_its_points():
    controller = TrajectoryController(["a"], np.zeros(1))
    controller.set_trajectory(
        Setpoints(["a"], 0, np.array([0.0, 1]), np.array([[0.0], [1]]), np.array([[1.0], [0]])), T0
    )
    positions, velocities = controller.sample_at(T0 + SECOND // 4)
    assert positions[0] == pytest.approx(0.25 + 0.25**2 - 0.25**3)
    assert velocities[0] == pytest.approx(1 + 2 * 0.25 - 3 * 0.25**2)


@pytest.mark.parametrize(
    ("names", "stamp", "times", "velocity", "reason"),
    [
        (["b"], 0, [0, 1], 0, "joints"),
        (["a"], 0, [1, 1], 0, "increase"),
        (["a"], 0, [0, 1], 1, "nonzero velocity"),
        (["a"], 5, [0, 1], 0, "past"),
    ],
)
def test_controller_rejects_what_the_real_controller_rejects(names, stamp, times, velocity, reason):
    setpoints = Setpoints(names, stamp, np.array(times), np.zeros((2, 1)), np.full((2, 1), velocity))
    with pytest.raises(UnderstudyError, match=reason):
        TrajectoryController(["a"], np.zeros(1)).set_trajectory(setpoints, T0)
