"""Writes the IRIS format. Images and numbers are lossless."""

import csv
import itertools
import re
import shutil
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

import numpy as np

from episode_io.dataset import Dataset, Episode, Stream, compute_next_states
from episode_io.formats.iris.layout import (
    COMMANDS,
    FEATURE_PREFIXES,
    META,
    POSITION_PREFIX,
    STATES,
    EpisodeMetadata,
    Provenance,
    find_episode_directories,
)
from episode_io.formats.writer import DatasetWriter, FrameIterator
from episode_io.media.masks import get_iris_mask_path
from episode_io.media.png_files import open_png_writer
from episode_io.media.readers import FileFrameReader, FrameReader
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import link_file
from policy_core.files.tables import TIME_COLUMN
from policy_core.stamps import SECOND


class IrisWriter(DatasetWriter):
    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        directories = find_episode_directories(dataset.root)
        if directories == [dataset.root]:
            raise UnderstudyError("it is one episode. Give the directory that contains the episodes")
        indices = [int(match[0]) for directory in directories if (match := re.search(r"\d+$", directory.name))]
        self._next_index = max(indices, default=-1) + 1
        self._first_camera = next(iter(dataset.cameras), None)
        self._staging_directory = dataset.root / ".pending"

    def can_copy(self, stream: Stream, reader: FrameReader) -> bool:
        return isinstance(reader, FileFrameReader) and all(path.suffix == ".png" for path in reader.files)

    def write_episode(self, episode: Episode, frames: FrameIterator, copied_streams: Collection[Stream]) -> None:
        dataset = self.dataset
        directory = self._staging_directory
        for key, (names, _) in episode.extra_features.items():
            if key not in FEATURE_PREFIXES or not set(names) <= set(dataset.joint_names):
                raise UnderstudyError(f"the IRIS format cannot hold {key}. To omit it, pass --leave-out {key}")
        shutil.rmtree(directory, ignore_errors=True)
        counters = {stream: itertools.count() for stream in dataset.streams}
        with open_png_writer() as write_png:
            for stream, image in frames:
                write_png(self._get_frame_path(stream, next(counters[stream])), image)
        for stream in copied_streams:
            for index, path in enumerate(episode.frame_readers[stream].files):
                link_file(path.resolve(), self._get_frame_path(stream, index))
        self.copy_masks(episode, lambda camera, index: get_iris_mask_path(self._get_frame_path(Stream(camera), index)))
        stamps = np.rint(np.arange(len(episode)) * SECOND / dataset.fps) if episode.stamps is None else episode.stamps
        features = {FEATURE_PREFIXES[key]: feature for key, feature in episode.extra_features.items()}
        _write_table(directory / STATES, stamps, {POSITION_PREFIX: (dataset.joint_names, episode.state)} | features)
        if episode.is_commanded or (episode.action != compute_next_states(episode.state)).any():
            _write_table(directory / COMMANDS, stamps, {POSITION_PREFIX: (dataset.joint_names, episode.action)})
        provenance = Provenance(fps=dataset.fps, camera=self._first_camera, robot=dataset.robot, origin=episode.origin)
        start, end = stamps[[0, -1]] / SECOND
        metadata = EpisodeMetadata(
            num_frames=len(episode), t_start=start, t_end=end, task=episode.task, understudy=provenance
        )
        (directory / META).write_text(metadata.model_dump_json(indent=2), encoding="utf-8")
        robot_name = dataset.robot.name if dataset.robot else "robot"
        directory.rename(dataset.root / f"{robot_name}_episode_{self._next_index:04d}")
        self._next_index += 1

    def write_metadata(self) -> None:
        shutil.rmtree(self._staging_directory, ignore_errors=True)

    def _get_frame_path(self, stream: Stream, index: int) -> Path:
        name = "depth" if stream.is_depth else "rgb"
        if stream.camera != self._first_camera:
            name += f"_{stream.camera}"
        return self._staging_directory / name / f"frame_{index:04d}.png"


def _write_table(path: Path, stamps: np.ndarray, features: dict[str, tuple[list[str], np.ndarray]]) -> None:
    """`features` has the names and the (rows, names) values for every column prefix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([TIME_COLUMN, *(prefix + name for prefix, (names, _) in features.items() for name in names)])
        rows = np.hstack([values for _, values in features.values()])
        for stamp, row in zip(stamps, rows, strict=True):
            writer.writerow([f"{Decimal(int(stamp)) / SECOND:f}", *row.tolist()])
