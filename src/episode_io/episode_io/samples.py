"""Random access to a dataset, through a memory-mapped cache of its frames at the models' size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from episode_io.dataset import Dataset, Episode, concatenate_actions, concatenate_states
from episode_io.media.frames import compute_cache_keys, count_rows, read_preprocessed_frames
from policy_core.cli.console import track_progress
from policy_core.control.windows import compute_window_indices
from policy_core.files.cache import cache_concatenation, get_cache_directory
from policy_core.robot.schema import Crop
from policy_core.sensors.images import MODEL_SIZE, downscale_images


def load_cached_frames(
    episodes: list[Episode], cameras: dict[str, Crop | None], stride: int = 1, size: int = MODEL_SIZE
) -> np.ndarray:
    """uint8 (rows, cameras, size, size, 3): every `stride`-th frame of the episodes, concatenated."""
    row_counts = [count_rows([episode], stride) for episode in episodes]

    def decode_episodes(indices: list[int]) -> Iterator[np.ndarray]:
        frames = (images for index in indices for images in read_preprocessed_frames(episodes[index], cameras, stride))
        resized_frames = (downscale_images(images, size) for images in frames)
        return track_progress(resized_frames, sum(row_counts[index] for index in indices), "Caching frames")

    crops = list(cameras.values())
    directories = [
        get_cache_directory("frames", key, crops, stride, size) for key in compute_cache_keys(episodes, cameras)
    ]
    return cache_concatenation(directories, row_counts, (len(cameras), size, size, 3), "|u1", decode_episodes)


class Sample(NamedTuple):
    images: np.ndarray
    """uint8 (cameras, 224, 224, 3)"""
    state: np.ndarray
    """float32 (joints,)"""
    actions: np.ndarray
    """float32 (steps, joints). Past the episode's end, the last action repeats."""
    valid: np.ndarray
    """(steps,) False past the episode's end."""


class Samples:
    """A sequence with one `Sample` per frame, which torch's `DataLoader` accepts."""

    def __init__(self, dataset: Dataset, steps: int = 1) -> None:
        episodes = dataset.episodes
        crops = {name: camera.crop for name, camera in dataset.robot.cameras.items()} if dataset.robot else {}
        self._step_count = steps
        self._frames = np.asarray(load_cached_frames(episodes, {name: crops.get(name) for name in dataset.cameras}))
        self._states = concatenate_states(episodes, np.float32)
        self._actions = concatenate_actions(episodes, np.float32)
        lengths = list(map(len, episodes))
        self._last_indices = np.repeat(np.cumsum(lengths) - 1, lengths)

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, index: int) -> Sample:
        index = range(len(self))[index]
        indices, is_valid = compute_window_indices(index, self._last_indices[index], self._step_count)
        return Sample(self._frames[index].copy(), self._states[index].copy(), self._actions[indices], is_valid)
