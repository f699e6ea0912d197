"""The task that needs force or depth."""

from contextlib import closing

import numpy as np
import pytest

import fixtures
from episode_io.read import read_dataset
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import RobotConfig
from robot_sim.rollout.episode import run_episode
from robot_sim.rollout.record import _record_episode
from robot_sim.simulation.cameras import CameraRenderer
from robot_sim.tasks.interface import RolloutOptions, create_task


def create_robot(**wrench_settings):
    sensors = {
        "wrench": {"type": "wrench", "topic": "/wrench"} | wrench_settings,
        "depth": {"type": "depth_grid", "topic": "/depth"},
    }
    content = load_robot("farm_uf850").model_dump(exclude={"cameras": {"wrist"}})
    return RobotConfig.model_validate(content | {"sensors": sensors, "fps": 10})


def run_expert(robot):
    task = create_task(robot, "press")
    with closing(task.create_env(robot, RolloutOptions(latency=0, uses_images=False))) as env:
        return run_episode(env, robot, task.create_expert(env), 1)


def test_recorded_sensors_equal_the_live_ones(tmp_path):
    robot = create_robot()
    assert _record_episode(robot, "press", None, tmp_path / "bags", False, 1).is_success
    robot_file = fixtures.write_robot_file(robot.model_dump(mode="json"))
    fixtures.call_command("convert", tmp_path / "bags", "--robot", robot_file, "--out", tmp_path / "dataset")
    (episode,) = read_dataset(tmp_path / "dataset").episodes
    live_features = run_expert(robot).features
    for key in "observation.wrench", "observation.depth":
        recorded = episode.extra_features[key].values[: len(live_features)]
        assert recorded == pytest.approx(np.array([row[key] for row in live_features[: len(recorded)]]), abs=1e-4)
    assert -30 < live_features[-1]["observation.wrench"][2] < -10


def test_force_limit_stops_the_descent():
    result = run_expert(create_robot(max_force=5))
    assert result.stop_cause == "force_limit" and not result.is_success


def test_only_the_depth_camera_shows_the_plates_height():
    task = create_task(create_robot(), "press")
    task.sample_initial_state(0)
    states = [np.append(task.initial_qpos[:-1], height) for height in (0.05, 0.15)]
    with closing(CameraRenderer(task.model)) as renderer:
        low, high = (renderer.render(qpos, task.cameras) for qpos in states)
        assert all(np.array_equal(low[name], high[name]) for name in task.cameras)
        assert np.median(np.subtract(*map(renderer.render_depth, states))[40:80, 60:100]) > 0.1
