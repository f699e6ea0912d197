"""Edits of a kNN policy's bank. The key is not retrained, so only new frames are encoded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from episode_io.dataset import Dataset, Episode
from episode_io.quality.motion_checks import find_repeated_actions, find_zero_actions
from policy_core.errors import UnderstudyError
from policy_evaluation.alignment import align_dataset
from policy_models.anomaly.detector import SceneAnomalyDetector
from policy_models.knn.bank import Bank
from policy_models.knn.config import KnnConfig
from policy_models.knn.learned_key import load_learned_key
from policy_models.knn.thumbnails import get_sheet_path
from policy_models.metadata import PolicyMetadata, compute_action_range, read_metadata
from policy_training.anomaly.scene_fitting import extend_detector
from policy_training.data.feature_cache import FeatureCache
from policy_training.data.sensors import read_sensor_values
from policy_training.knn.bank_building import (
    assign_keys,
    create_bank,
    drop_handback_rows,
    get_key_stride,
    load_features,
    write_demonstrations,
)
from policy_training.policy_edits import edit_policy


class _BankTransaction:
    """The pending state of a bank and its metadata."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.metadata = _read_knn_metadata(directory)
        self.bank = Bank.load(directory, self.metadata)

    @property
    def config(self) -> KnnConfig:
        assert self.metadata.knn
        return self.metadata.knn

    @property
    def counts(self) -> dict[str, int]:
        return {"episodes": len(self.metadata.demonstrations), "bank_rows": len(self.bank.keys)}

    def update_metadata(self, **fields: Any) -> None:
        self.metadata = self.metadata.model_copy(update=fields)

    def select_frames(self, frame_mask: np.ndarray) -> None:
        if not frame_mask[self.bank.frames].any():
            raise UnderstudyError("That would leave the bank empty")
        episode_indices = np.unique(self.bank.episodes[frame_mask])
        self.update_metadata(demonstrations=[self.metadata.demonstrations[index] for index in episode_indices])
        self.bank = self.bank.select_frames(frame_mask)

    def append_episodes(self, dataset: Dataset, episodes: list[Episode]) -> None:
        """`episodes` are from `dataset`, in the policy's joint order."""
        metadata = self.metadata
        cache = FeatureCache.from_policy(self.directory, metadata.encoder, metadata.cameras)
        stride = get_key_stride(metadata.fps, metadata.preset == "reference")
        new_bank = assign_keys(
            create_bank(episodes, stride, self.config.lags),
            load_features(cache, episodes, stride)[:, 0],
            read_sensor_values(episodes, metadata.features, metadata.sensor_normalizer),
            load_learned_key(self.directory, metadata),
        )
        self.bank = self.bank.append_bank(drop_handback_rows(new_bank, episodes))
        demonstrations = write_demonstrations(self.directory, dataset, episodes, metadata.cameras)
        if metadata.has_anomaly_detector:
            extend_detector(SceneAnomalyDetector.load(self.directory), episodes, metadata.cameras).save(self.directory)
        is_simulated = any(episode.origin and episode.origin.is_simulated for episode in episodes)
        self.update_metadata(
            demonstrations=metadata.demonstrations + demonstrations,
            trained_on=list(dict.fromkeys(metadata.trained_on + [episode.fingerprint for episode in episodes])),
            is_simulated=metadata.is_simulated or is_simulated,
        )


def _read_knn_metadata(directory: Path) -> PolicyMetadata:
    metadata = read_metadata(directory)
    if not metadata.knn:
        raise UnderstudyError(f"{directory} holds a {metadata.family} policy, which has no bank")
    return metadata


class _NoChanges(Exception):
    """Aborts an edit without replacing the directory, so that running nodes do not reload it."""


@contextmanager
def _edit_bank(
    directory: Path, output_directory: Path | None = None, overwrite: bool = True
) -> Iterator[_BankTransaction]:
    _read_knn_metadata(directory)
    with suppress(_NoChanges), edit_policy(directory, output_directory, overwrite) as staging_directory:
        transaction = _BankTransaction(staging_directory)
        original_metadata = transaction.metadata
        yield transaction
        if not output_directory and transaction.metadata == original_metadata:
            raise _NoChanges
        transaction.update_metadata(action_range=compute_action_range(transaction.bank.actions))
        transaction.bank.save(staging_directory)
        transaction.metadata.save(staging_directory)
        for fingerprint in _get_fingerprints(original_metadata) - _get_fingerprints(transaction.metadata):
            get_sheet_path(staging_directory, fingerprint).unlink(missing_ok=True)


def _get_fingerprints(metadata: PolicyMetadata) -> set[str]:
    return {demonstration.fingerprint for demonstration in metadata.demonstrations}


def list_episodes(directory: Path) -> dict[str, Any]:
    metadata = _read_knn_metadata(directory)
    frame_counts = np.bincount(Bank.load(directory, metadata).episodes).tolist()
    return {
        str(index): {"source": demonstration.source, "frames": frame_counts[index]}
        for index, demonstration in enumerate(metadata.demonstrations)
    }


def add_episodes(directory: Path, dataset: Dataset, episode_indices: list[int] | None = None) -> dict[str, Any]:
    """Add the dataset's `episode_indices`, or by default its episodes that were neither trained on nor held out."""
    with _edit_bank(directory) as transaction:
        metadata = transaction.metadata
        episodes = align_dataset(metadata, dataset).episodes
        if episode_indices:
            if unknown_indices := set(episode_indices) - {episode.index for episode in episodes}:
                raise UnderstudyError(f"{dataset.root} has no episode {min(unknown_indices)}")
            candidates = [episode for episode in episodes if episode.index in episode_indices]
            skipped_fingerprints = _get_fingerprints(metadata)
        else:
            candidates = episodes
            skipped_fingerprints = {*metadata.trained_on, *metadata.held_out}
        new_episodes = [episode for episode in candidates if episode.fingerprint not in skipped_fingerprints]
        if metadata.is_imported:
            new_episodes = [
                episode for episode in new_episodes if not transaction.bank.contains_episode(episode.action)
            ]
        if new_episodes:
            transaction.append_episodes(dataset, new_episodes)
    held_out = set(metadata.held_out) - set(transaction.metadata.trained_on)
    return {
        "added": [episode.index for episode in new_episodes],
        "held_out_episodes": [episode.index for episode in episodes if episode.fingerprint in held_out],
        **transaction.counts,
    }


def remove_episodes(directory: Path, episode_indices: list[int]) -> dict[str, Any]:
    """`episode_indices` are the bank's, as `list_episodes` gives them."""
    with _edit_bank(directory) as transaction:
        demonstrations = transaction.metadata.demonstrations
        if unknown_indices := [index for index in episode_indices if not 0 <= index < len(demonstrations)]:
            raise UnderstudyError(f"The bank has episodes 0 to {len(demonstrations) - 1}, and no {unknown_indices[0]}")
        transaction.select_frames(~np.isin(transaction.bank.episodes, episode_indices))
    return {"removed": [demonstrations[index].source for index in sorted(set(episode_indices))], **transaction.counts}


def filter_bank(
    directory: Path, output_directory: Path, threshold: float, keep_ends: bool, arm_joint_count: int, overwrite: bool
) -> dict[str, Any]:
    """Write a copy without the frames of `find_zero_actions`, and then without those of `find_repeated_actions`."""
    with _edit_bank(directory, output_directory, overwrite) as transaction:
        bank = transaction.bank
        is_glitch = find_zero_actions(bank.actions, arm_joint_count)
        is_idle = np.zeros(len(is_glitch), bool)
        is_idle[~is_glitch] = find_repeated_actions(
            bank.actions[~is_glitch], bank.episodes[~is_glitch], threshold, keep_ends
        )
        transaction.select_frames(~(is_idle | is_glitch))
    return {
        "policy": str(output_directory),
        "frames": len(is_idle),
        "idle": int(is_idle.sum()),
        "glitches": int(is_glitch.sum()),
        **transaction.counts,
    }


def change_settings(directory: Path, **fields: Any) -> dict[str, Any]:
    """Set the `fields` of `KnnConfig` that are not None. Returns all of `fields`' current values, by stored key."""
    with _edit_bank(directory) as transaction:
        changes = {name: value for name, value in fields.items() if value is not None}
        transaction.update_metadata(knn=transaction.config.model_copy(update=changes))
    return transaction.config.model_dump(include=set(fields))
