"""Runs policies on episodes that they were not trained on."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from episode_io.dataset import Dataset, Episode
from policy_core.chunk import Observation
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.stamps import to_nanoseconds
from policy_evaluation.alignment import align_dataset
from policy_evaluation.metrics import EpisodePredictions, EvaluationResult
from policy_evaluation.report.report import ReportEntry, ReportWriter
from policy_models.base import BasePolicy
from policy_models.knn.bank import Bank
from policy_models.load import load_policy
from policy_models.metadata import PolicyMetadata, read_metadata
from policy_models.stepper import get_horizon


def evaluate_policies(
    directories: list[Path],
    dataset: Dataset,
    reduced_precision: bool = True,
    horizon: int | None = None,
    writer: ReportWriter | None = None,
) -> dict[str, Any]:
    """Score all policies on the same held-out episodes and steps. Returns the result of `write_report`."""
    all_metadata = [read_metadata(directory) for directory in directories]
    held_out_by_policy = [
        select_held_out_episodes(directory, metadata, dataset)
        for directory, metadata in zip(directories, all_metadata, strict=True)
    ]
    common_indices = set.intersection(*({episode.index for episode in episodes} for episodes in held_out_by_policy))
    if not common_indices:
        raise UnderstudyError(
            f"Every episode of {dataset.root} was trained on. "
            "Train with --holdout N, or in LeRobot with --dataset.exclude_episodes"
        )
    steps = min(get_horizon(metadata, horizon) for metadata in all_metadata)
    entries = []
    for directory, held_out in zip(directories, held_out_by_policy, strict=True):
        with prefix_errors(directory):
            policy = load_policy(directory, reduced_precision)
        episodes = [episode for episode in held_out if episode.index in common_indices]
        predictions = [
            predict_episode(policy, episode, iterate_observations(policy.card, episode))
            for episode in track_progress(episodes, len(episodes), "Evaluating episodes")
        ]
        result = EvaluationResult(str(directory), policy.card, policy.card.joint_names, predictions, steps)
        details = {
            "episodes": sorted(common_indices),
            "frames": sum(map(len, episodes)),
            "inference": policy.backend_description,
        }
        entries.append(ReportEntry(result, result.compute_metrics() | details))
    return (writer or ReportWriter()).write_report("eval", str(dataset.root), entries)


def select_held_out_episodes(directory: Path, metadata: PolicyMetadata, dataset: Dataset) -> list[Episode]:
    """The episodes that the policy in `directory` was neither trained nor validated on, in its joint order."""
    used_fingerprints = {*metadata.trained_on, *metadata.validated_on}
    # A policy that was trained on a whole rollout has seen its corrections, which have other fingerprints.
    used_indices = {episode.index for episode in dataset.episodes if episode.fingerprint in used_fingerprints}
    episodes = [
        episode
        for episode in align_dataset(metadata, dataset).episodes
        if episode.fingerprint not in used_fingerprints and episode.index not in used_indices
    ]
    if metadata.is_imported:
        bank = Bank.load(directory, metadata)
        return [episode for episode in episodes if not bank.contains_episode(episode.action)]
    return episodes


def iterate_observations(
    metadata: PolicyMetadata, episode: Episode, stride: int = 1
) -> Iterator[tuple[int, Observation]]:
    """Yield every `stride`-th frame's index and observation. The goal is the episode's last image."""
    cameras = list(metadata.cameras)
    goal = episode.read_frame(cameras[0], len(episode) - 1) if metadata.needs_goal else None
    image_iterators = (episode.read_frames(camera, stride) for camera in cameras)
    for index, *images in zip(range(0, len(episode), stride), *image_iterators, strict=True):
        observation = Observation(
            dict(zip(cameras, images, strict=True)),
            episode.state[index],
            to_nanoseconds(1 + index / metadata.fps),
            goal=goal,
            features={spec.key: episode.extra_features[spec.key].values[index] for spec in metadata.features},
            task=episode.task,
        )
        yield index, observation


def predict_episode(
    policy: BasePolicy, episode: Episode, observations: Iterable[tuple[int, Observation]]
) -> EpisodePredictions:
    """Reset `policy`, and time its prediction for every item of `iterate_observations`."""
    policy.reset()
    frame_indices = []
    chunks = []
    latencies = []
    for index, observation in observations:
        start_time = time.perf_counter()
        chunks.append(policy.predict(observation))
        latencies.append(time.perf_counter() - start_time)
        frame_indices.append(index)

    def read_images(index: int) -> list[np.ndarray]:
        return [episode.read_frame(camera, index) for camera in policy.card.cameras]

    label = f"episode {episode.index}"
    return EpisodePredictions(label, episode, np.array(frame_indices), chunks, np.array(latencies), read_images)
