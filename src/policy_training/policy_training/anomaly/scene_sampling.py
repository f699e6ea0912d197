"""Samples the scene features of episodes, without the frames in which a camera is covered."""

from typing import NamedTuple

import cv2
import numpy as np

from episode_io.dataset import Episode
from episode_io.media.frames import compute_stride, read_preprocessed_frames
from policy_core.cli.console import log_info, track_progress
from policy_core.robot.schema import Crop
from policy_models.anomaly.scene_features import SceneFeatures
from policy_training.data.augmentations import jitter_lighting

_SAMPLE_RATE = 10
_MIN_EPISODES = 5
_JITTER_INTERVAL = 5
_DARK_LEVEL = 32
_MIN_PIXEL_STD = 3
_COVERED_EDGE_FRACTION = 0.02


class EpisodeSceneFeatures(NamedTuple):
    states: np.ndarray
    """(rows, joints)"""
    features: list[list[SceneFeatures]]
    """By row and camera."""
    jittered_features: dict[int, list[SceneFeatures]]
    """By row and camera, for some rows, after `jitter_lighting`."""
    is_blank: list[list[bool]]
    """By row and camera: whether the image is dark or uniform."""


def sample_scene_features(
    episodes: list[Episode], cameras: dict[str, Crop | None], max_row_count: int
) -> list[EpisodeSceneFeatures]:
    """Sample about `max_row_count` rows. It takes whole, evenly spaced episodes, since decoding dominates the time."""
    row_count = sum(len(episode) / compute_stride(episode.fps, _SAMPLE_RATE) for episode in episodes)
    episode_count = min(len(episodes), max(int(len(episodes) * max_row_count / max(row_count, 1)), _MIN_EPISODES))
    indices = np.linspace(0, len(episodes) - 1, episode_count).round().astype(int)
    rng = np.random.default_rng(0)
    samples = []
    for index in track_progress(indices, episode_count, "Learning the scenes"):
        episode = episodes[index]
        stride = max(compute_stride(episode.fps, _SAMPLE_RATE), len(episode) * episode_count // (2 * max_row_count))
        sample = EpisodeSceneFeatures(episode.state[::stride].astype(np.float32), [], {}, [])
        for row, images in enumerate(read_preprocessed_frames(episode, cameras, stride)):
            sample.features.append(list(map(SceneFeatures.from_image, images)))
            sample.is_blank.append(list(map(_is_blank, images)))
            if row % _JITTER_INTERVAL == 0:
                sample.jittered_features[row] = [SceneFeatures.from_image(jitter_lighting(x, rng)) for x in images]
        samples.append(sample)
    return samples


def _is_blank(image: np.ndarray) -> bool:
    """It averages 8x8 blocks, so that sensor noise does not count."""
    blocks = cv2.resize(image, (28, 28), interpolation=cv2.INTER_AREA)
    return bool(blocks.max() < _DARK_LEVEL or blocks.std(axis=(0, 1)).max() < _MIN_PIXEL_STD)


def drop_covered_rows(samples: list[EpisodeSceneFeatures]) -> list[EpisodeSceneFeatures]:
    """Remove the rows in which a camera is covered, which would otherwise make a covered camera familiar.

    A camera counts as covered if its image is blank, or has almost no edges while most episodes have no such image.
    """
    if not samples:
        return []
    edge_counts = [np.array([[x.edge_pixel_count for x in row] for row in sample.features]) for sample in samples]
    min_edge_counts = _COVERED_EDGE_FRACTION * np.quantile(np.concatenate(edge_counts), 0.9, axis=0)
    is_rarely_edgeless = np.mean([(counts < min_edge_counts).any(axis=0) for counts in edge_counts], axis=0) < 0.5
    # A camera that is always blank must not disable the detector for the others.
    is_checked = ~np.concatenate([sample.is_blank for sample in samples]).all(axis=0)
    is_checked |= len(samples) == 1
    filtered_samples = []
    for sample, counts in zip(samples, edge_counts, strict=True):
        is_covered = is_checked & (np.array(sample.is_blank) | is_rarely_edgeless & (counts < min_edge_counts))
        if rows := np.flatnonzero(~is_covered.any(axis=1)).tolist():
            filtered_samples.append(_select_rows(sample, rows))
    if dropped_count := sum(map(len, edge_counts)) - sum(len(sample.states) for sample in filtered_samples):
        log_info(f"A camera is black or covered in {dropped_count} sampled frames. Such frames will be unfamiliar")
    return filtered_samples


def _select_rows(sample: EpisodeSceneFeatures, rows: list[int]) -> EpisodeSceneFeatures:
    features = [sample.features[row] for row in rows]
    jittered = {
        index: sample.jittered_features[row] for index, row in enumerate(rows) if row in sample.jittered_features
    }
    is_blank = [sample.is_blank[row] for row in rows]
    return EpisodeSceneFeatures(sample.states[rows], features, jittered or {0: features[0]}, is_blank)
