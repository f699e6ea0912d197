"""The hook and stacking tasks, through the lockstep environment."""

import itertools
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import fixtures
from episode_io.media.masks import read_mask
from episode_io.read import read_dataset
from plugin_fixtures import enable_plugins
from policy_core.chunk import Chunk, Progress
from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import RobotConfig
from robot_sim.rollout.episode import run_episode
from robot_sim.simulation.cameras import CameraRenderer
from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.randomization import DomainRandomization
from robot_sim.simulation.simulation import Simulation
from robot_sim.tasks import hook, stack
from robot_sim.tasks.expert import Expert
from robot_sim.tasks.interface import RolloutOptions, create_task

HYUNDAI = load_robot("hyundai_left")
FARM = load_robot("farm_uf850")


def run_expert(robot, seeds):
    task = create_task(robot)
    with closing(task.create_env(robot, RolloutOptions(latency=0, uses_images=False))) as env:
        return [run_episode(env, robot, task.create_expert(env), seed) for seed in seeds]


def replace_commands(arm, hand):
    content = HYUNDAI.model_dump()
    content["groups"]["arm"]["command"] |= arm
    content["groups"]["hand"]["command"] |= hand
    return RobotConfig.model_validate(content)


def test_hook_expert_lifts_by_contact_alone():
    assert hook.HookTask().model.neq == 0
    assert all(result.is_success for result in run_expert(HYUNDAI, range(6)))


def test_hook_task_fails_if_the_hand_stays_open(monkeypatch):
    monkeypatch.setattr(hook, "CLOSED_HAND", hook.OPEN_HAND)
    (result,) = run_expert(HYUNDAI, [0])
    assert not result.is_success and result.failure == "ran out of time"


def test_operator_takes_over_from_a_stalled_policy_and_lifts_the_hook():
    class StalledPolicy:
        def reset(self):
            pass

        def predict(self, observation):
            return Chunk(
                observation.stamp, np.array([0.0, 1.0]), np.array([env.smoother.get_positions(observation.stamp)] * 2)
            )

    with closing(create_task(HYUNDAI).create_env(HYUNDAI, RolloutOptions(uses_images=False, has_operator=True))) as env:
        result = run_episode(env, HYUNDAI, StalledPolicy(), 0)
    sources = [name for name, _ in itertools.groupby(result.log.sources)]
    assert result.is_success and sources[:4] == ["policy", "waiting", "operator", "waiting"]


def test_hook_is_sampled_in_24_by_24_cm_and_40_degrees():
    task = hook.HookTask()
    poses = []
    for seed in range(500):
        task.sample_initial_state(seed)
        poses.append((task.hook_pose, task.hand_pose))
    hook_ranges, hand_ranges = np.ptp(poses, axis=0)
    assert hook_ranges == pytest.approx([0.24, 0.24, 0, np.radians(40)], rel=0.02)
    assert hand_ranges.min() > 0.05


def test_stack_expert_stacks_by_contact_alone():
    assert set(stack.StackTask().model.eq_type) == {mujoco.mjtEq.mjEQ_JOINT.value}
    assert all(result.is_success for result in run_expert(FARM, [0, 1]))


def test_stack_task_fails_if_the_gripper_stays_open(monkeypatch):
    monkeypatch.setattr(stack, "GRIPPER_CLOSED", 0.3)
    (result,) = run_expert(FARM, [0])
    assert not result.is_success and result.metrics["cubes_placed"] == 0


def test_cubes_are_sampled_in_15_by_15_cm_and_40_degrees():
    task = stack.StackTask()
    poses = []
    for seed in range(300):
        task.sample_initial_state(seed)
        poses.append(task.cube_poses)
    assert np.ptp(poses, axis=0) == pytest.approx(np.tile([0.15, 0.15, 0, np.radians(40)], (3, 1)), rel=0.03)


@pytest.mark.parametrize(
    ("positions", "is_success"),
    [
        ([(0, 0.02), (0.01, 0.06), (0, 0.1)], True),
        ([(0, 0.1), (0, 0.02), (0, 0.06)], True),
        ([(0, 0.02), (0, 0.06), (0.1, 0.02)], False),
        ([(0, 0.02), (0, 0.06), (0, 0.11)], False),
        ([(0, 0.02), (0, 0.06), (0.05, 0.1)], False),
    ],
)
def test_stack_task_succeeds_only_with_three_stacked_cubes(positions, is_success):
    simulation = Simulation(FARM, stack.StackTask())
    for cube, (y, z) in zip(("blue", "red", "green"), positions, strict=True):
        simulation.data.joint(cube).qpos[:3] = 0.6, 0.4 + y, z
    mujoco.mj_forward(simulation.model, simulation.data)
    assert simulation.task.is_success(simulation.data) == is_success


@pytest.mark.parametrize(
    ("arm", "hand"),
    [
        ({"type": "joint_state", "unit": "deg"}, {"type": "multi_dof"}),
        ({"type": "float_array"}, {"type": "trajectory_point"}),
    ],
)
def test_hook_expert_succeeds_through_every_stream_command_type(arm, hand):
    with enable_plugins():
        assert run_expert(replace_commands(arm, hand), [0])[0].is_success


@pytest.mark.parametrize(("values", "reason"), [([0.0] * 5, "lacks positions"), ([np.nan] * 6, "NaN")])
def test_forward_controller_rejects_invalid_positions(values, reason):
    simulation = Simulation(replace_commands({"type": "float_array"}, {}), hook.HookTask())
    with pytest.raises(UnderstudyError, match=reason):
        simulation.send_command("arm", Setpoints.from_positions(HYUNDAI.joint_names[:6], 0, values), 0)


def test_recording_converts_trains_and_rolls_out(tmp_path):
    """Given the initial state of its one demonstration, a policy repeats it."""
    bags = tmp_path / "bags"
    dataset = tmp_path / "dataset"
    policy = tmp_path / "policy"
    fixtures.call_command("sim", "record", "--episodes", 1, "--out", bags)
    assert fixtures.call_command("convert", bags, "--robot", "hyundai_left", "--out", dataset)["simulated"]
    (episode,) = read_dataset(dataset).episodes
    assert np.abs(episode.action - episode.state)[:, :6].max() < 0.01
    image = episode.read_frame("front", 40).astype(int)
    mask = read_mask(episode.get_mask_path("front", 40), (480, 640))
    is_hook = image[..., 0] > 2.5 * image[..., 1]
    assert is_hook.sum() > 500 and mask[is_hook].mean() > 0.95 and 0.03 < mask.mean() < 0.25
    fixtures.call_command("train", "knn_vinn", dataset, "--out", policy, "--no-images", "--neighbours", 4)
    result = fixtures.call_command(
        "sim", "rollout", policy, "--episodes", 2, "--seed", 0, "--log", tmp_path / "a.jsonl"
    )
    (summary,) = fixtures.call_command("trials", tmp_path / "a.jsonl")["policies"].values()
    assert summary["interval_95"] == result["interval_95"] and summary["stop_causes"] == {"success": 1, "time_limit": 1}
    assert result["success_rate"] == 0.5 and list(result["failures"]) == ["seed 1"]


@pytest.mark.parametrize(("final_phase_start", "expected"), [(0, "done_early"), (3.2, "done_in_time"), (99, None)])
def test_rollout_ends_when_the_policy_is_done_if_the_robot_file_says_so(final_phase_start, expected):
    """The expert succeeds after 4.3 s."""
    robot = HYUNDAI.model_copy(update={"policy": HYUNDAI.policy.model_copy(update={"disarm_when_done": True})})

    class TimedExpert(Expert):
        def predict(self, observation):
            remaining_time = 0 if observation.stamp / 1e9 - 1 >= final_phase_start else 3
            return replace(super().predict(observation), progress=Progress(0, remaining_time))

    with closing(hook.HookTask().create_env(robot, RolloutOptions(latency=0, uses_images=False))) as env:
        result = run_episode(env, robot, TimedExpert(env.simulation), 0)
    assert [name for name in ("done_early", "done_in_time") if result.metrics[name]] == [expected] * bool(expected)
    assert (result.is_success, result.stop_cause) == (expected != "done_early", "done" if expected else "success")


def test_randomization_changes_the_image_and_avoids_the_hook():
    task = hook.HookTask()
    task.sample_initial_state(0)
    images = []
    with closing(CameraRenderer(task.model)) as renderer:
        for has_clutter, has_random_lighting in (False, False), (True, False), (False, True):
            randomization = DomainRandomization.sample(task, 0, has_clutter, has_random_lighting)
            images.append(renderer.render(task.initial_qpos, ["front"], randomization)["front"])
            for distractor in randomization.distractors:
                assert np.linalg.norm(distractor.position[:2] - task.hook_pose[:2]) > 0.16
    clutter_fraction, lighting_fraction = ((image != images[0]).any(axis=2).mean() for image in images[1:])
    assert 0.005 < clutter_fraction < 0.1 and lighting_fraction > 0.9


def test_torch_models_import_after_the_renderer():
    code = "import robot_sim.simulation.physics, transformers; transformers.Dinov2Model"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
