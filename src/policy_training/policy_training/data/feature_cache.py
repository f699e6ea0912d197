"""Runs a frozen encoder once per frame, into a memory-mapped file that may be larger than memory."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self

import cv2
import numpy as np

from episode_io.dataset import Episode
from episode_io.media.frames import compute_cache_keys, count_rows, read_preprocessed_frames
from policy_core.cli.console import log_info, track_progress
from policy_core.files.cache import cache_concatenation, get_cache_directory
from policy_core.robot.schema import Crop
from policy_core.sensors.images import MODEL_SIZE
from policy_models.backends.artifact import ModelArtifact
from policy_models.backends.selection import select_backend
from policy_models.encoders.config import EncoderConfig
from policy_models.encoders.storage import read_encoder
from policy_training.data.augmentations import add_distractors, jitter_lighting
from policy_training.data.prefetch import chain_prefetched

_MAX_DECODER_THREADS = 12


class FeatureSource(Protocol):
    def get_features(self, episodes: list[Episode], stride: int, augmentation: int = 0) -> np.ndarray:
        """float16 (rows, cameras, tokens, channels) for every `stride`-th frame. Augmentation 0 is none."""


class FeatureCache:
    def __init__(self, encoder: ModelArtifact, cameras: dict[str, Crop | None], reduced_precision: bool = True) -> None:
        self._encoder = encoder
        self._reduced_precision = reduced_precision
        self.cameras = cameras
        # Not int8: a network would learn its rounding errors, and fail in every other precision.
        self.backend = select_backend(replace(encoder, calibration_inputs=None), reduced_precision)

    @classmethod
    def from_policy(
        cls,
        directory: Path,
        config: EncoderConfig | None,
        cameras: dict[str, Crop | None],
        reduced_precision: bool = True,
    ) -> Self | None:
        """For the encoder that is stored in a policy `directory`. None if it has no encoder."""
        return cls(read_encoder(directory, config), cameras, reduced_precision) if config else None

    def get_features(self, episodes: list[Episode], stride: int, augmentation: int = 0) -> np.ndarray:
        """float16 (rows, cameras, tokens, channels) for every `stride`-th frame of every episode.

        Augmentation 0 is the recorded frames. Every other index applies one random gain and translation per episode.
        """

        def encode_episodes(missing_episodes: list[Episode]) -> Iterator[np.ndarray]:
            return self.backend.encode_rows(self._decode_frames(missing_episodes, stride, augmentation))

        return self._load_or_encode(episodes, stride, augmentation, (), encode_episodes)

    def get_augmented_features(self, episodes: list[Episode], stride: int, copy_count: int) -> np.ndarray:
        """float16 (rows, 1 + copy_count, cameras, tokens, channels).

        Every row has the recorded frame, then copies with distractors and lighting that are sampled per frame.
        The copies may be encoded in int8, whose rounding errors are one more disturbance.
        """
        copy_backend = select_backend(self._encoder, self._reduced_precision) if copy_count else self.backend

        def iterate_copies(missing_episodes: list[Episode], frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            for episode in missing_episodes:
                rng = np.random.default_rng(int(episode.fingerprint, 16))
                for images in itertools.islice(frames, count_rows([episode], stride)):
                    for _ in range(copy_count):
                        yield np.array([jitter_lighting(add_distractors(image, rng), rng) for image in images])

        def encode_episodes(missing_episodes: list[Episode]) -> Iterator[np.ndarray]:
            frames, *copied_frames = itertools.tee(
                self._decode_frames(missing_episodes, stride, 0), 1 + bool(copy_count)
            )
            copies = copy_backend.encode_rows(iterate_copies(missing_episodes, itertools.chain(*copied_frames)))
            for features in self.backend.encode_rows(frames):
                yield np.array([features, *itertools.islice(copies, copy_count)])

        return self._load_or_encode(
            episodes, stride, f"disturbed in {copy_backend.name}", (1 + copy_count,), encode_episodes
        )

    def _decode_frames(self, episodes: list[Episode], stride: int, augmentation: int) -> Iterator[np.ndarray]:
        """In parallel, unless the encoder needs the cores."""
        thread_count = min(len(os.sched_getaffinity(0)), _MAX_DECODER_THREADS) if self.backend.is_cuda else 0
        iterators = (_read_augmented_frames(episode, self.cameras, stride, augmentation) for episode in episodes)
        return chain_prefetched(iterators, thread_count)

    def _load_or_encode(
        self,
        episodes: list[Episode],
        stride: int,
        augmentation: int | str,
        copy_axes: tuple[int, ...],
        encode_episodes: Callable[[list[Episode]], Iterator[np.ndarray]],
    ) -> np.ndarray:
        """Every episode has a separate cache entry, so that only new or changed episodes are encoded."""
        row_counts = [count_rows([episode], stride) for episode in episodes]

        def encode_missing(indices: list[int]) -> Iterator[np.ndarray]:
            if not indices:
                return iter(())
            log_info(f"Encoding {len(indices)} of {len(episodes)} episodes")
            rows = encode_episodes([episodes[index] for index in indices])
            return track_progress(rows, sum(row_counts[index] for index in indices), "Encoding frames")

        crops = list(self.cameras.values())
        settings = crops, self._encoder.cache_key, self.backend.name, stride, augmentation, copy_axes
        directories = [
            get_cache_directory("features", key, settings) for key in compute_cache_keys(episodes, self.cameras)
        ]
        row_shape = (*copy_axes, *self._encoder.expected_outputs.shape[1:])
        return cache_concatenation(directories, row_counts, row_shape, "<f2", encode_missing)


def _read_augmented_frames(
    episode: Episode, cameras: dict[str, Crop | None], stride: int, augmentation: int
) -> Iterator[np.ndarray]:
    rng = np.random.default_rng([augmentation, int(episode.fingerprint, 16)])
    gains = rng.uniform(0.85, 1.15, 3) * rng.uniform(0.7, 1.3)
    translation = np.column_stack([np.eye(2), MODEL_SIZE * rng.uniform(-0.03, 0.03, 2)])
    for images in read_preprocessed_frames(episode, cameras, stride):
        if augmentation:
            translated = [
                cv2.warpAffine(image, translation, image.shape[:2], borderMode=cv2.BORDER_REPLICATE) for image in images
            ]
            images = np.clip(np.array(translated) * gains, 0, 255).astype(np.uint8)
        yield images
