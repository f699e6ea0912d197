"""Builds a bank's rows from episodes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from episode_io.dataset import Dataset, Episode, concatenate_actions, concatenate_states
from episode_io.media.frames import compute_stride, count_rows
from policy_core.cli.console import track_progress
from policy_core.robot.schema import Crop
from policy_core.sensors.images import preprocess_image
from policy_models.knn.bank import Bank, compute_cls_key
from policy_models.knn.config import Demonstration
from policy_models.knn.learned_key import LearnedKey
from policy_models.knn.thumbnails import MAX_TILES, get_sheet_path, write_sheet
from policy_training.data.feature_cache import FeatureCache

_KEYS_PER_SECOND = 10
_THUMBNAILS_PER_SECOND = 5
_MIN_CORRECTION_HORIZON = 0.5
"""Seconds of a correction that must follow a row; half of a shorter one."""


def get_key_stride(fps: float, is_reference: bool) -> int:
    return compute_stride(fps, None if is_reference else _KEYS_PER_SECOND)


def create_bank(episodes: list[Episode], stride: int, lags: list[int]) -> Bank:
    """A bank with a row for every `stride`-th frame, and keys of width 0."""
    states = concatenate_states(episodes, np.float32)
    episode_frames = np.concatenate([np.arange(len(episode)) for episode in episodes])
    frames = np.flatnonzero(episode_frames % stride == 0)
    earlier_frames = frames[:, None] - np.minimum(np.array(lags, int), episode_frames[frames, None])
    return Bank(
        keys=np.empty((len(frames), 0)),
        frames=frames,
        episode_frames=episode_frames[frames],
        state_deltas=states[frames, None] - states[earlier_frames],
        states=states,
        actions=concatenate_actions(episodes, np.float32),
        episodes=np.repeat(np.arange(len(episodes)), list(map(len, episodes))),
    )


def load_features(cache: FeatureCache | None, episodes: list[Episode], stride: int, copy_count: int = 0) -> np.ndarray:
    """`FeatureCache.get_augmented_features`, or for a policy without cameras, an array with no elements per row."""
    if cache:
        return cache.get_augmented_features(episodes, stride, copy_count)
    return np.empty((count_rows(episodes, stride), 1, 0, 0, 0), np.float32)


def assign_cls_keys(bank: Bank, features: np.ndarray) -> Bank:
    """`features` is (rows, cameras, 1, width)."""
    return replace(bank, keys=compute_cls_key(features.astype(np.float32)))


def assign_keys(bank: Bank, features: np.ndarray, sensor_values: np.ndarray, key: LearnedKey | None) -> Bank:
    """From (rows, cameras, tokens, channels) and (frames, sensor size). Without `key`, it assigns CLS keys."""
    if not key:
        return assign_cls_keys(bank, features)
    keys = key.compute_keys(features, bank.states[bank.frames], sensor_values[bank.frames], bank.state_deltas)
    return replace(bank, keys=keys)


def drop_handback_rows(bank: Bank, episodes: list[Episode]) -> Bank:
    """A correction ends before the task does, so its last rows would stop the robot where the operator handed back."""
    end_frames = np.array([
        max(len(x) - _MIN_CORRECTION_HORIZON * x.fps, len(x) / 2) if x.is_correction else len(x) for x in episodes
    ])  # fmt: skip
    return bank.select_rows(bank.episode_frames < end_frames[bank.episodes[bank.frames]])


def write_demonstrations(
    policy_directory: Path, dataset: Dataset, episodes: list[Episode], cameras: dict[str, Crop | None]
) -> list[Demonstration]:
    """Write the first camera's thumbnails, and return the episodes' entries for policy.json."""
    demonstrations = []
    for episode in track_progress(episodes, len(episodes), "Making thumbnails"):
        stride = 0
        if cameras:
            camera, crop = next(iter(cameras.items()))
            stride = max(compute_stride(episode.fps, _THUMBNAILS_PER_SECOND), -(-len(episode) // MAX_TILES))
            images = (preprocess_image(image, crop) for image in episode.read_frames(camera, stride))
            write_sheet(get_sheet_path(policy_directory, episode.fingerprint), images)
        source = f"{dataset.root.resolve().name}, episode {episode.index}"
        demonstrations.append(Demonstration(source=source, fingerprint=episode.fingerprint, thumbnail_stride=stride))
    return demonstrations
