"""`sim rollout --env`, compared with a plain Gymnasium loop."""

import importlib
from contextlib import closing

import av
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import fixtures
from episode_io.read import read_dataset
from policy_core.chunk import Chunk, Observation
from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from robot_sim.gym_envs.environment import GymEnvironment

ENV_ID = f"{__name__}:Reach-v0"


class ReachEnv(gymnasium.Env):
    """The fixture dataset's task. Only an even seed can succeed."""

    metadata = {"render_fps": 20, "render_modes": []}  # noqa: RUF012
    action_space = Box(-2, 2, (3,))
    observation_space = Dict(agent_pos=action_space, pixels=Box(0, 255, (96, 128, 3), np.uint8))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-0.5, 0.5)
        self.can_succeed = seed % 2 == 0
        self.step_count = 0
        return self.create_observation(fixtures.get_joint_positions(0, self.goal)), {}

    def step(self, action):
        self.step_count += 1
        is_success = self.can_succeed and self.step_count == 14
        return (
            self.create_observation(action),
            float(np.sin(action).sum()),
            is_success,
            False,
            {"is_success": is_success},
        )

    def create_observation(self, positions):
        return {"agent_pos": positions, "pixels": fixtures.create_image(self.goal, self.step_count / 20)}


gymnasium.register("Reach-v0", ReachEnv, max_episode_steps=20)


def compute_max_reward(policy, seed):
    env = gymnasium.make(ENV_ID, disable_env_checker=True)
    observation, _ = env.reset(seed=seed)
    policy.reset()
    rewards = []
    for step in range(20 if seed % 2 else 14):
        if step % 4 == 0:
            stamp = SECOND + step * SECOND // 20
            chunk = policy.predict(Observation({"top": observation["pixels"]}, observation["agent_pos"], stamp))
        observation, reward, *_ = env.step(chunk.positions[step % 4].astype(np.float32))
        rewards.append(reward)
    return max(rewards)


def test_parallel_rollout_equals_a_plain_loop(tmp_path):
    directory = fixtures.get_knn_policy(reduced_precision=False)
    outputs = "--video", tmp_path / "video.mp4", "--report", tmp_path / "report.html"
    result = fixtures.call_command("sim", "rollout", directory, "--env", ENV_ID, "--episodes", 3, "--seed", 2, *outputs)
    assert (result["successes"], list(result["failures"])) == (2, ["seed 3"])
    policy = load_policy(directory)
    assert result["max_reward"] == pytest.approx(np.mean([compute_max_reward(policy, x) for x in (2, 3, 4)]), abs=1e-3)
    assert "Reach-v0, seeds 2 to 4" in (tmp_path / "report.html").read_text()
    with av.open(tmp_path / "video.mp4") as video:
        assert video.streams.video[0].frames == pytest.approx(14 + 20 + 14, abs=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--env", "gym_missing/Task-v0"], "No module named 'gym_missing'"),
        (["--env", "Pendulum-v1"], "not a dictionary with agent_pos"),
        (["--env", ENV_ID, "--replan-steps", 99], "--replan-steps is 99"),
        (["--env", ENV_ID, "--latency", 0.1], "--env takes no"),
        (["--env", ENV_ID, "--video", "video.txt"], "must end in .mp4"),
        (["--replan-steps", 2], "needs --env"),
    ],
)
def test_rollout_refuses_an_unusable_environment_or_option(options, message):
    with pytest.raises(UnderstudyError, match=message):
        fixtures.call_command("sim", "rollout", fixtures.get_knn_policy(reduced_precision=False), *options)


def test_policy_for_other_joints_cameras_and_rate_is_refused():
    changes = {"joint_names": ["x", "y"], "cameras": {"top": None, "wrist": None}, "fps": 10}
    metadata = read_metadata(fixtures.get_knn_policy(reduced_precision=False)).model_copy(update=changes)
    with pytest.raises(UnderstudyError, match=r"it has 2 joints.*no camera wrist.*trained at 10 Hz"):
        GymEnvironment(ENV_ID, metadata, 4)


@pytest.mark.skipif(not importlib.util.find_spec("gym_pusht"), reason="needs ./run environments")
def test_pusht_is_unchanged_by_skipping_the_images_between_chunks():
    changes = {"joint_names": ["x", "y"], "fps": 10}
    metadata = read_metadata(fixtures.get_knn_policy(reduced_precision=False)).model_copy(update=changes)
    env = GymEnvironment("gym_pusht/PushT-v0", metadata, 4)
    reference = gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos")
    observation, _ = env.reset(seed=0)
    expected, _ = reference.reset(seed=0)
    expected_images = []
    rewards = []
    for targets in np.random.default_rng(0).uniform(100, 400, (75, 4, 2)).astype(np.float32):
        assert (observation.images["top"] == expected["pixels"]).all()
        assert (observation.state == expected["agent_pos"]).all()
        observation, _, _, is_truncated, info = env.step(Chunk(0, np.arange(4) / 10, targets))
        for target in targets:
            expected_images.append(expected["pixels"])
            expected, reward, *_ = reference.step(target)
            rewards.append(reward)
    assert is_truncated and info["metrics"]["max_reward"] == max(rewards) > 0
    assert (info["log"].render_images(info["log"].stamps[153])["top"] == expected_images[153]).all()


needs_metaworld = pytest.mark.skipif(not importlib.util.find_spec("metaworld"), reason="needs ./run environments")


@needs_metaworld
@pytest.mark.filterwarnings("ignore:Constant")
def test_metaworld_recording_equals_its_authors_expert_in_the_plain_environment(tmp_path):
    options = "--env", "metaworld/hammer-v3", "--episodes", 1, "--seed", 3, "--out", tmp_path / "dataset"
    assert fixtures.call_command("sim", "record", *options)["successes"] == 1
    dataset = read_dataset(tmp_path / "dataset")
    (episode,) = dataset.episodes
    assert dataset.is_simulated and dataset.fps == 80 and episode.read_frame("front", 0).std() > 20

    import metaworld.policies

    reference = metaworld.ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE["hammer-v3-goal-observable"](seed=0)
    reference._freeze_rand_vec = False
    reference.seeded_rand_vec = True
    reference.seed(3)
    observation, _ = reference.reset()
    successes = []
    for state in episode.state:
        assert state == pytest.approx(observation[:4], abs=1e-4)
        observation, *_, info = reference.step(metaworld.policies.SawyerHammerV3Policy().get_action(observation))
        successes.append(info["success"])
    assert successes[-1] and not any(successes[:-1])

    changes = {"joint_names": dataset.joint_names, "fps": 80, "knn": None, "chunk_steps": len(episode)}
    metadata = read_metadata(fixtures.get_knn_policy(reduced_precision=False)).model_copy(update=changes)
    with closing(GymEnvironment("metaworld/hammer-v3", metadata, len(episode))) as env:
        outcomes = []
        for seed in 3, 4:
            env.reset(seed=seed)
            outcomes.append(env.step(Chunk(0, np.arange(len(episode)) / 80, episode.action))[2])
    assert outcomes == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([ENV_ID], "no scripted expert"),
        ([ENV_ID, "--robot", "iris"], "--env takes no"),
        pytest.param(["metaworld/hammer"], "no task hammer. Expected one of: assembly-v3", marks=needs_metaworld),
    ],
)
def test_record_refuses_an_unusable_environment_or_option(options, message, tmp_path):
    with pytest.raises(UnderstudyError, match=message):
        fixtures.call_command("sim", "record", "--out", tmp_path / "dataset", "--env", *options)
