"""A dataset's frames preprocessed for an encoder."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from episode_io.dataset import Episode, Stream
from episode_io.media.masks import read_mask
from episode_io.media.readers import FrameReader
from policy_core.files.cache import hash_files
from policy_core.robot.schema import Crop
from policy_core.sensors.images import preprocess_image

_MIN_CONTRAST = 16
_GOLDEN_FRACTION = 0.618034


def compute_stride(fps: float, rows_per_second: float | None) -> int:
    """In frames. None selects every frame."""
    return max(round(fps / rows_per_second), 1) if rows_per_second else 1


def count_rows(episodes: list[Episode], stride: int) -> int:
    return sum(len(range(0, len(episode), stride)) for episode in episodes)


def read_preprocessed_frames(episode: Episode, cameras: dict[str, Crop | None], stride: int) -> Iterator[np.ndarray]:
    """uint8 (cameras, 224, 224, 3) for every `stride`-th frame."""
    for images in zip(*(episode.read_frames(name, stride) for name in cameras), strict=True):
        yield np.stack([preprocess_image(image, crop) for image, crop in zip(images, cameras.values(), strict=True)])


def read_preprocessed_masks(
    episode: Episode, camera: str, crop: Crop | None, frame_indices: Iterable[int]
) -> Iterator[np.ndarray]:
    """bool (224, 224) for every frame of `frame_indices`."""
    assert episode.get_mask_path
    for index in frame_indices:
        mask = read_mask(episode.get_mask_path(camera, index), episode.get_image_size(camera))
        yield preprocess_image(np.dstack([mask * np.uint8(255)] * 3), crop)[..., 0] > 127


def sample_frames(episodes: list[Episode], cameras: dict[str, Crop | None], count: int) -> np.ndarray:
    """uint8 (at most `count`, cameras, 224, 224, 3), spread over the episodes and over their durations."""
    samples = []
    count = min(count, sum(map(len, episodes)))
    for sample_index, episode_index in enumerate(np.linspace(0, len(episodes) - 1, count).round().astype(int)):
        episode = episodes[episode_index]
        frame_index = int(len(episode) * (sample_index * _GOLDEN_FRACTION % 1))
        samples.append(
            [preprocess_image(episode.read_frame(name, frame_index), crop) for name, crop in cameras.items()]
        )
    # The features of a uniform image are too sensitive to noise for validating a backend.
    return np.array([images for images in samples if min(map(np.ptp, images)) > _MIN_CONTRAST] or samples)


def compute_cache_keys(episodes: list[Episode], cameras: Iterable[str]) -> list[object]:
    """For every episode, a value that changes whenever its images do."""
    hash_once = functools.cache(hash_files)

    def get_key(reader: FrameReader) -> object:
        return hash_once(tuple(reader.files)), float(reader.start), getattr(reader, "frame_indices", None)

    return [(len(episode), [get_key(episode.frame_readers[Stream(name)]) for name in cameras]) for episode in episodes]
