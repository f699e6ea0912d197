"""Scores policies in a Gymnasium environment."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policy_evaluation.report.report import ReportEntry, ReportWriter
from policy_models.base import BasePolicy
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from policy_models.stepper import get_horizon
from robot_sim.gym_envs.environment import GymEnvironment
from robot_sim.rollout.episode import EpisodeResult, run_episode
from robot_sim.rollout.rollout_video import RolloutVideo
from robot_sim.rollout.scoring import RolloutScore
from robot_sim.rollout.workers import map_seeds

DEFAULT_REPLAN_STEPS = 4


@dataclass(frozen=True)
class GymRollout:
    env_id: str
    seeds: range
    replan_steps: int | None = None
    """By default, `DEFAULT_REPLAN_STEPS`, or all the steps of a shorter chunk."""

    def score_policies(
        self, policy_directories: list[Path], report_writer: ReportWriter, video: RolloutVideo | None = None
    ) -> dict[str, Any]:
        all_metadata = list(map(read_metadata, policy_directories))
        replan_steps = self.replan_steps or min(
            DEFAULT_REPLAN_STEPS, *(metadata.step_count for metadata in all_metadata)
        )
        for metadata in all_metadata:
            GymEnvironment(self.env_id, metadata, replan_steps).close()  # Refuses a mismatch before any episode runs.
        step_count = min(get_horizon(metadata, None) for metadata in all_metadata)
        entries: list[ReportEntry] = []
        for directory in policy_directories:
            policy = load_policy(directory)  # It exports the models once, for all workers.
            with map_seeds(functools.partial(_run_seed, self.env_id, directory, replan_steps), self.seeds) as results:
                score = RolloutScore.from_results(results, self.seeds, policy.card.fps, None if entries else video)
            entries.append(score.create_entry(directory, policy, policy.card.joint_names, step_count))
        source = f"{self.env_id}, seeds {self.seeds[0]} to {self.seeds[-1]}, a new chunk every {replan_steps} steps"
        return report_writer.write_report("rollout", source, entries)


@functools.cache
def _load_worker_state(env_id: str, directory: Path, replan_steps: int) -> tuple[GymEnvironment, BasePolicy]:
    policy = load_policy(directory)
    return GymEnvironment(env_id, policy.card, replan_steps), policy


def _run_seed(env_id: str, directory: Path, replan_steps: int, seed: int) -> EpisodeResult:
    env, policy = _load_worker_state(env_id, directory, replan_steps)
    return run_episode(env, None, policy, seed)
