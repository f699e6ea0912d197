import numpy as np
import pytest
from scipy.stats import binomtest

from policy_core.robot.loader import load_robot
from policy_evaluation.trials.statistics import compute_wilson_interval
from robot_sim.rollout.rollout import Rollout
from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.simulation import Simulation
from robot_sim.tasks.framing import FramingTask
from robot_sim.tasks.interface import RolloutOptions

IRIS = load_robot("iris")


def test_framing_expert_reaches_the_goal_view():
    result = Rollout(IRIS, range(4), RolloutOptions(latency=0)).score_expert()
    assert result["success_rate"] == 1 and result["final_distance"] < 0.01 and result["visual_alignment"] > 0.95


@pytest.mark.parametrize(("roll_degrees", "is_success"), [(4.5, True), (5.5, False)])
def test_framing_success_depends_on_the_camera_pose(roll_degrees, is_success):
    simulation = Simulation(IRIS, FramingTask())
    assert not simulation.task.is_success(simulation.data)
    simulation.data.qpos[:] = simulation.task.goal_qpos
    simulation.data.qpos[5] += np.radians(roll_degrees)
    assert simulation.task.is_success(simulation.data) == is_success


def test_framing_metrics_match_analytic_motions():
    task = FramingTask()
    simulation = Simulation(IRIS, task)
    qpos_history = np.tile(task.goal_qpos, (629, 1))
    assert task.compute_metrics(qpos_history, 100)["subject_retention"] == 1
    qpos_history[:, 0] += np.arange(629) / 100  # one revolution at 1 rad/s, so the jerk equals the radius
    simulation.data.qpos[:] = task.goal_qpos
    mujoco.mj_forward(simulation.model, simulation.data)
    metrics = task.compute_metrics(qpos_history, 100)
    assert metrics["jerk"] == pytest.approx(np.linalg.norm(simulation.data.camera("wrist").xpos[:2]), rel=1e-3)
    assert 0 < metrics["subject_retention"] < 0.1


def test_wilson_interval_matches_scipy():
    expected = binomtest(45, 50).proportion_ci(method="wilson")
    assert compute_wilson_interval(45, 50) == pytest.approx(list(expected), abs=1e-4)
