"""Patch Policy against LeRobot's ACT on Meta-World, with the same demonstrations and training time."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from benchmarks.lerobot_runner import require_lerobot, start_act_server
from benchmarks.measure import Row
from policy_core.chunk import Chunk, Observation
from policy_core.cli.console import log_info, track_progress
from policy_models.metadata import read_metadata
from robot_sim.gym_envs.environment import GymEnvironment
from robot_sim.rollout.episode import run_episode
from tools.launching import run_understudy

_TASKS = "drawer-open-v3", "hammer-v3", "assembly-v3"
"""One each of the easy, medium and hard tasks, as LeRobot groups them."""
_DEMONSTRATION_COUNT = 50
_TRAINING_MINUTES = 3
_SEEDS = range(100_000, 100_050)
_REPLAN_STEPS = 8


@dataclass(frozen=True)
class _ActPolicy:
    connection: Connection
    fps: float

    def reset(self) -> None:
        """ACT has no history."""

    def predict(self, observation: Observation) -> Chunk:
        self.connection.send((observation.images["front"], observation.state))
        positions = np.array(self.connection.recv())
        return Chunk(observation.stamp, np.arange(len(positions)) / self.fps, positions)


def measure_meta_world() -> Iterator[Row]:
    require_lerobot()
    for task in _TASKS:
        with tempfile.TemporaryDirectory() as directory:
            yield _compare_policies(f"metaworld/{task}", Path(directory, "dataset"), Path(directory, "policy"))


def _compare_policies(env_id: str, dataset: Path, policy: Path) -> Row:
    run_understudy("sim", "record", "--env", env_id, "--episodes", _DEMONSTRATION_COUNT, "--out", dataset)
    run_understudy("train", "patch_policy", dataset, "--holdout", 0, "--minutes", _TRAINING_MINUTES, "--out", policy)
    rollout_options = "--seed", _SEEDS[0], "--episodes", len(_SEEDS), "--replan-steps", _REPLAN_STEPS
    failure_count = len(run_understudy("sim", "rollout", policy, "--env", env_id, *rollout_options)["failures"])
    metadata = read_metadata(policy)
    with start_act_server() as connection, closing(GymEnvironment(env_id, metadata, _REPLAN_STEPS)) as env:
        connection.send((str(dataset), 60 * _TRAINING_MINUTES))
        log_info(f"ACT trained for {connection.recv()} steps")
        act = _ActPolicy(connection, metadata.fps)
        seeds = track_progress(_SEEDS, len(_SEEDS), "Rolling out ACT")
        act_failure_count = sum(not run_episode(env, None, act, seed).is_success for seed in seeds)
    log_info(f"{env_id}: {failure_count} of {len(_SEEDS)} episodes failed, and {act_failure_count} with ACT")
    return Row(
        f"{env_id} failures",
        100 * failure_count / len(_SEEDS),
        100 * act_failure_count / len(_SEEDS),
        "%",
        "LeRobot's ACT",
    )
