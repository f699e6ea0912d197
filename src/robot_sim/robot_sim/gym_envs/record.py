"""Records a Gymnasium environment's scripted expert as a dataset."""

import functools
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from episode_io.dataset import Dataset, Episode, Origin, Stream
from episode_io.formats.interface import DEFAULT_FORMAT, load_format
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output
from robot_sim.gym_envs.simulator import GymSimulator
from robot_sim.rollout.workers import map_seeds

_STREAM = Stream("front")


def record_env_demonstrations(env_id: str, output_directory: Path, seeds: range) -> dict[str, Any]:
    """Write the successful episodes, one per seed. There are no bags, since there is no robot file."""
    with closing(GymSimulator(env_id)) as simulator:
        env = simulator.env.unwrapped
        if not hasattr(env, "compute_expert_action"):
            raise UnderstudyError(f"{env_id} has no scripted expert. Those of metaworld/TASK have one")
        fps = env.metadata["render_fps"]
        joint_names = list(env.joint_names)
    with stage_output(output_directory) as staging_directory:
        dataset = Dataset(staging_directory, DEFAULT_FORMAT, fps, joint_names, [_STREAM], [])
        writer = load_format(DEFAULT_FORMAT).create_writer(dataset)
        with map_seeds(functools.partial(_record_episode, env_id), seeds) as results:
            for episode, images in filter(None, track_progress(results, len(seeds), "Recording demonstrations")):
                writer.add_episode(episode, ((_STREAM, image) for image in images))
        if not writer.episodes:
            raise UnderstudyError(f"The expert of {env_id} failed every episode")
        writer.write_metadata()
    return {"dataset": str(output_directory), "episodes": len(seeds), "successes": len(writer.episodes)}


@functools.cache
def _load_worker_env(env_id: str) -> Any:
    return GymSimulator(env_id).env


def _record_episode(env_id: str, seed: int) -> tuple[Episode, list[np.ndarray]] | None:
    """None if the expert fails."""
    env = _load_worker_env(env_id)
    observation, _ = env.reset(seed=seed)
    observations = []
    actions = []
    has_ended = False
    while not has_ended:
        observations.append(observation)
        actions.append(env.unwrapped.compute_expert_action())
        observation, _, is_terminated, is_truncated, info = env.step(actions[-1])
        has_ended = is_terminated or is_truncated
    if not info["is_success"]:
        return None
    states = np.array([observation["agent_pos"] for observation in observations])
    origin = Origin(source=env_id, id=f"{env_id} {seed}", is_simulated=True)
    episode = Episode(0, env.metadata["render_fps"], states, np.array(actions), task=env_id, origin=origin)
    return episode, [observation["pixels"] for observation in observations]
