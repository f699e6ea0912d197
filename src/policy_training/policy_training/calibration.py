"""The steps after training: fit the anomaly detector, and measure the error of reduced precisions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from episode_io.dataset import Dataset, Episode
from episode_io.media.frames import compute_stride, count_rows
from policy_core.chunk import Observation
from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.sensors.images import preprocess_image
from policy_evaluation.alignment import align_dataset
from policy_evaluation.evaluate import iterate_observations, predict_episode, select_held_out_episodes
from policy_evaluation.metrics import EvaluationResult
from policy_models.backends.devices import has_cuda
from policy_models.backends.precision import PrecisionResult
from policy_models.backends.selection import create_backends, is_full_precision, list_backend_names
from policy_models.base import BasePolicy
from policy_models.knn.npz import verify_encoder
from policy_models.knn.policy import KnnPolicy
from policy_models.lerobot.checkpoint import Checkpoint
from policy_models.load import load_policy
from policy_models.metadata import METADATA_FILE, PolicyMetadata, read_metadata
from policy_models.stepper import get_horizon
from policy_training.anomaly.scene_fitting import fit_anomaly_detector
from policy_training.data.feature_cache import FeatureCache
from policy_training.data.split import DatasetSplit
from policy_training.policy_edits import edit_policy
from policy_training.progress_fitting import write_progress_estimator

_INFERENCE_RATE = 10
_MAX_FRAMES = 300
_MAX_EPISODES = 10
_MAX_PROGRESS_ROWS = 3000
"""Of a policy that has no progress estimate yet. They have to be encoded."""

_Clip = tuple[Episode, list[tuple[int, Observation]]]


def calibrate_policy(staging_directory: Path, split: DatasetSplit, reduced_precision: bool = True) -> dict[str, Any]:
    """Modify a policy in place, and return entries for the command's result. It reads no held-out episode."""
    metadata = read_metadata(staging_directory)
    if metadata.cameras:
        fit_anomaly_detector(split.training, split.validation, metadata.cameras).save(staging_directory)
        metadata.model_copy(update={"has_anomaly_detector": True}).save(staging_directory)
    return calibrate_precisions(staging_directory, split, reduced_precision)


def calibrate_precisions(staging_directory: Path, split: DatasetSplit, reduced_precision: bool) -> dict[str, Any]:
    """`calibrate_policy`, without the detector."""
    metadata = read_metadata(staging_directory)
    if not metadata.cameras or metadata.image_sizes:
        return {}
    episodes = split.validation or split.training[1::10]
    if not (reduced_precision and split.held_out and episodes):
        return {"inference": "fp32, since no episode is held out" if reduced_precision else "fp32"}
    log_info("Testing reduced precisions")
    policy = load_policy(staging_directory, reduced_precision=False)
    if isinstance(policy, KnnPolicy):
        policy.exclude_episodes([episode.action for episode in episodes])
    metadata.model_copy(update={"precision_results": _measure_precisions(policy, episodes)}).save(staging_directory)
    return {"inference": load_policy(staging_directory).backend_description}


def recalibrate_policy(directory: Path, dataset: Dataset) -> dict[str, Any]:
    """`calibrate_with_dataset`, as an atomic edit of `directory`. A LeRobot checkpoint first gets a policy.json."""
    if not (directory / METADATA_FILE).exists() and (checkpoint := Checkpoint.find(directory)):
        checkpoint.create_metadata(dataset).save(directory)
    with edit_policy(directory) as staging_directory:
        return calibrate_with_dataset(staging_directory, dataset)


def calibrate_with_dataset(staging_directory: Path, dataset: Dataset) -> dict[str, Any]:
    """`calibrate_policy` with the split that the policy records. An imported bank's encoder is verified first."""
    metadata = read_metadata(staging_directory)
    if not metadata.cameras:
        raise UnderstudyError("The policy has no cameras, so there is nothing to calibrate")
    held_out = select_held_out_episodes(staging_directory, metadata, dataset)
    held_out_indices = {episode.index for episode in held_out}
    episodes = [
        episode for episode in align_dataset(metadata, dataset).episodes if episode.index not in held_out_indices
    ]
    validation = [episode for episode in episodes if episode.fingerprint in metadata.validated_on]
    training = [episode for episode in episodes if episode.fingerprint not in metadata.validated_on]
    if not training:
        raise UnderstudyError(f"{dataset.root} has none of the episodes that the policy was trained on")
    split = DatasetSplit(dataset, dataset.robot, metadata.cameras, training, held_out, validation)
    if metadata.is_imported:
        verify_encoder(staging_directory, split.sample_images())
    if not metadata.estimates_progress:
        _add_progress_estimator(staging_directory, training)
    return calibrate_policy(staging_directory, split)


def _add_progress_estimator(directory: Path, episodes: list[Episode]) -> None:
    metadata = read_metadata(directory)
    if cache := FeatureCache.from_policy(directory, metadata.encoder, metadata.cameras):
        stride = compute_stride(metadata.fps, _INFERENCE_RATE)
        episodes = episodes[:: count_rows(episodes, stride) // _MAX_PROGRESS_ROWS + 1]
        features = cache.get_features(episodes, stride)
        if write_progress_estimator(directory, episodes, features, stride, metadata.needs_goal):
            metadata.model_copy(update={"estimates_progress": True}).save(directory)


def _measure_precisions(policy: BasePolicy, episodes: list[Episode]) -> dict[str, dict[str, PrecisionResult]]:
    """For every model of `policy`, test this machine's reduced precisions, fastest first, until one is acceptable.

    Stored results of the other runtime are preserved, for the machines that use it. The encoder keeps its selected
    backend while the network is tested, so that the error bound holds for the two together.
    """
    metadata = policy.card
    if all(artifact.is_fp32_only for artifact in policy.artifacts.values()):
        return {}
    clips = _sample_clips(metadata, episodes)
    runtime = "CUDA" if has_cuda() else "OpenVINO"

    def compute_error() -> float:
        predictions = [predict_episode(policy, episode, observations) for episode, observations in clips]
        result = EvaluationResult("", metadata, metadata.joint_names, predictions, get_horizon(metadata, None))
        return result.compute_l1()["chunk_l1"]

    fp32_error = max(compute_error(), 1e-12)
    results: dict[str, dict[str, PrecisionResult]] = {}
    for role, artifact in policy.artifacts.items():
        if artifact.is_fp32_only:
            continue
        selected_backend = policy.backends[role]
        stored_results = metadata.precision_results.get(role, {})
        results[role] = {name: result for name, result in stored_results.items() if not name.startswith(runtime)}
        names = [name for name in list_backend_names(artifact) if name.startswith(runtime)]
        for backend in create_backends(artifact, [name for name in names if not is_full_precision(name)]):
            policy.backends[role] = backend
            # A lower error also shows that the policy depends on the precision.
            result = PrecisionResult(relative_error_change=abs(compute_error() / fp32_error - 1), cosine=backend.cosine)
            results[role][backend.name] = result
            if result.is_acceptable:
                selected_backend = backend
                break
        policy.backends[role] = selected_backend
    return results


def _sample_clips(metadata: PolicyMetadata, episodes: list[Episode]) -> list[_Clip]:
    """Preprocessed observations at a node's inference rate: whole episodes, or evenly spaced seconds of long ones."""
    episodes = episodes[:: len(episodes) // _MAX_EPISODES + 1]
    stride = compute_stride(metadata.fps, _INFERENCE_RATE)
    segment_length = stride * _INFERENCE_RATE
    segment_stride = sum(map(len, episodes)) // (stride * _MAX_FRAMES) + 1

    def preprocess_observation(observation: Observation) -> Observation:
        images = {name: preprocess_image(observation.images[name], crop) for name, crop in metadata.cameras.items()}
        return replace(observation, images=images, is_preprocessed=True)

    clips = []
    for episode_index, episode in enumerate(episodes):
        segment_count = -(-len(episode) // segment_length)
        segments = range(episode_index % min(segment_stride, segment_count), segment_count, segment_stride)
        observations = [
            (frame_index, preprocess_observation(observation))
            for frame_index, observation in iterate_observations(metadata, episode, stride)
            if frame_index // segment_length in segments
        ]
        clips.append((episode, observations))
    return clips
