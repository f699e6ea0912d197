"""The base class of dataset writers."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from episode_io.dataset import Dataset, Episode, Stream
from episode_io.media.masks import MaskPathGetter
from episode_io.media.readers import FrameReader, VideoFrameReader
from episode_io.media.video import read_video_format
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import link_file

FrameIterator = Iterable[tuple[Stream, np.ndarray]]
"""An episode's images. Every stream's are in order, and the streams may be interleaved in any way."""


class DatasetWriter(ABC):
    """Appends episodes to `dataset`, which may have none yet.

    Existing files may be hard links into the previous dataset: replace them, and never modify them in place.
    """

    def __init__(self, dataset: Dataset) -> None:
        if len(set(map(str, dataset.streams))) != len(dataset.streams):
            raise UnderstudyError("a camera has the name of another camera's depth. Rename it")
        self.dataset = dataset
        self.episodes = list(dataset.episodes)
        self.image_shapes = {
            stream: image.shape
            for episode in self.episodes[-1:]
            for stream, image in episode.read_all_frames(len(episode))
        }

    @abstractmethod
    def write_episode(self, episode: Episode, frames: FrameIterator, copied_streams: Collection[Stream]) -> None:
        """`frames` has every stream except `copied_streams`, which are taken from `episode.frame_readers`."""

    @abstractmethod
    def write_metadata(self) -> None:
        """Make the directory a complete dataset of `self.episodes`. More episodes may follow."""

    def can_copy(self, stream: Stream, reader: FrameReader) -> bool:
        """Whether `write_episode` can take the stream's encoded images without decoding them."""
        return False

    def add_episode(self, episode: Episode, frames: FrameIterator, copied_streams: Collection[Stream] = ()) -> None:
        """If `frames` raises `UnderstudyError`, nothing is added."""
        episode = replace(episode, index=self.episodes[-1].index + 1 if self.episodes else 0)
        self.write_episode(episode, self._validate_frames(frames, episode, copied_streams), copied_streams)
        self.episodes.append(episode)

    def copy_episode(self, episode: Episode) -> None:
        """Add an episode of another dataset."""
        readers = episode.frame_readers
        copied_streams = [stream for stream, reader in readers.items() if self.can_copy(stream, reader)]
        decoded_readers = {stream: reader for stream, reader in readers.items() if stream not in copied_streams}
        self.add_episode(episode, replace(episode, frame_readers=decoded_readers).read_all_frames(), copied_streams)

    def copy_masks(self, episode: Episode, get_target_path: MaskPathGetter) -> None:
        if not (get_source_path := episode.get_mask_path):
            return
        cameras = [camera for camera in self.dataset.cameras if get_source_path(camera, 0).parent.is_dir()]
        for camera, frame_index in itertools.product(cameras, range(len(episode))):
            if (source := get_source_path(camera, frame_index)).is_file():
                target = get_target_path(camera, frame_index)
                target.unlink(missing_ok=True)
                link_file(source.resolve(), target)

    def _validate_frames(
        self, frames: FrameIterator, episode: Episode, copied_streams: Collection[Stream]
    ) -> Iterator[tuple[Stream, np.ndarray]]:
        shapes = dict(self.image_shapes)
        counts = Counter(dict.fromkeys(copied_streams, len(episode)))

        def check_shape(stream: Stream, shape: tuple[int, ...]) -> None:
            height, width, *_ = shapes.setdefault(stream, shape)
            if shape != shapes[stream]:
                size = f"{shape[1]}x{shape[0]}"
                raise UnderstudyError(f"camera {stream} gives {size}; its earlier frames were {width}x{height}")

        for stream in copied_streams:
            if isinstance(reader := episode.frame_readers[stream], VideoFrameReader):
                check_shape(stream, read_video_format(reader.files[0]).shape)
            else:
                check_shape(stream, next(reader.read(0, 1, 1)).shape)
        for stream, image in frames:
            check_shape(stream, image.shape)
            counts[stream] += 1
            yield stream, image
        for stream in self.dataset.streams:
            if counts[stream] != len(episode):
                raise UnderstudyError(f"camera {stream} has {counts[stream]} frames for {len(episode)} rows")
        self.image_shapes = shapes
