"""Summarizes the episodes of a rollout, for the command's result and for the report."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from episode_io.dataset import Episode, VectorFeature
from policy_core.chunk import Chunk, interpolate_rows
from policy_core.cli.console import track_progress
from policy_core.stamps import SECOND
from policy_core.trial_log import TrialRecord
from policy_evaluation.metrics import EpisodePredictions, EvaluationResult
from policy_evaluation.report.report import ReportEntry
from policy_evaluation.trials.statistics import summarize_successes
from policy_models.adapter import RobotPolicyAdapter
from policy_models.base import BasePolicy
from robot_sim.rollout.episode import EpisodeResult
from robot_sim.rollout.rollout_video import RolloutVideo

_MAX_REPORTED_EPISODES = 100


@dataclass(frozen=True)
class RolloutScore:
    summary: dict[str, Any]
    episodes: list[EpisodePredictions]
    """The first ones, for the report's charts."""
    trials: list[TrialRecord]
    """With an empty `policy`."""

    @classmethod
    def from_results(
        cls, results: Iterable[EpisodeResult], seeds: range, fps: float, video: RolloutVideo | None = None
    ) -> Self:
        """`results` has one item per seed. It also writes `video`."""
        failures = {}
        episode_metrics = []
        goal_pairs = []
        trials = []
        episodes: list[EpisodePredictions] = []
        for seed, result in zip(seeds, track_progress(results, len(seeds), "Rolling out"), strict=True):
            if not result.is_success:
                failures[f"seed {seed}"] = result.failure
            episode_metrics.append(result.metrics)
            trials.append(_create_trial_record(result, seed))
            if len(episodes) < _MAX_REPORTED_EPISODES:
                episodes.append(_create_predictions(result, seed, fps))
            if result.goal is not None and (images := result.log.render_images(int(result.log.stamps[-1]))):
                goal_pairs.append([next(iter(images.values())), result.goal])
        means = {name: float(np.mean([metrics[name] for metrics in episode_metrics])) for name in episode_metrics[0]}
        if goal_pairs:
            from policy_models.encoders.similarity import compute_visual_similarity

            means["visual_alignment"] = float(np.mean(compute_visual_similarity(goal_pairs)))
        summary = summarize_successes(len(seeds) - len(failures), len(seeds)) | means | {"failures": failures}
        if video:
            video.write_episodes(episodes, failures)
            summary["video"] = str(video.path)
        return cls(summary, episodes, trials)

    def create_entry(
        self, directory: Path, policy: BasePolicy | RobotPolicyAdapter, joint_names: list[str], step_count: int
    ) -> ReportEntry:
        """`joint_names` are the episodes' columns. The first `step_count` steps of every chunk are charted."""
        result = EvaluationResult(str(directory), policy.card, joint_names, self.episodes, step_count)
        open_loop_metrics = result.compute_metrics()
        metrics = self.summary | {key: open_loop_metrics[key] for key in ("latency_ms", "jerk_rms")}
        trials = [trial.model_copy(update={"policy": str(directory.resolve())}) for trial in self.trials]
        return ReportEntry(result, metrics | {"inference": policy.backend_description}, trials)


def _create_trial_record(result: EpisodeResult, seed: int) -> TrialRecord:
    return TrialRecord(
        policy="",
        outcome="success" if result.is_success else "failure",
        stop_cause=result.stop_cause,
        duration=float(np.ptp(result.log.stamps)) / SECOND,
        simulated=True,
        seed=seed,
    )


def _create_predictions(result: EpisodeResult, seed: int, fps: float) -> EpisodePredictions:
    start_stamp = int(result.log.stamps[0])
    times = (result.log.stamps - start_stamp) / SECOND
    states = interpolate_rows(np.arange(int(times[-1] * fps) + 2) / fps, times, result.log.positions)
    chunk_times = np.array([chunk.stamp - start_stamp for chunk in result.chunks]) / SECOND
    render_images = result.log.render_images  # not the whole log, which has every command

    def read_images(frame_index: int) -> list[np.ndarray]:
        return list(render_images(start_stamp + int(frame_index * SECOND // fps)).values())

    frame_times = np.arange(len(states)) / fps
    features = {
        key: VectorFeature([], interpolate_rows(frame_times, chunk_times, np.array([x[key] for x in result.features])))
        for key in result.features[0]
    }
    return EpisodePredictions(
        f"seed {seed}",
        Episode(seed, fps, states, states, extra_features=features),
        np.rint(chunk_times * fps).astype(int),
        result.chunks,
        result.latencies,
        read_images,
        Chunk(0, times, result.log.targets),
    )
