"""Readers for an episode's images, from a video, files, or a column of a table."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from episode_io.media.video import read_video_frames
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.sensors.depth import to_millimeters
from policy_core.sensors.images import decode_image_bytes, read_image


class FrameReader(Protocol):
    @property
    def files(self) -> Sequence[Path]: ...

    @property
    def start(self) -> float:
        """The episode's offset in `files`: seconds in a video, or rows in a table."""

    def read(self, first: int, count: int, stride: int) -> Iterator[np.ndarray]:
        """Every `stride`-th of the `count` images from index `first` on."""

    def select_rows(self, rows: slice) -> "FrameReader":
        """A reader for a range of consecutive rows."""


@dataclass(frozen=True)
class VideoFrameReader:
    files: tuple[Path]
    start: float
    fps: float
    depth_levels: np.ndarray | None = None
    """For a depth video, (4096,) the millimeters of every 12-bit level."""
    frame_indices: tuple[int, ...] | None = None
    """Every row's frame index, counted from `start`, if rows have been removed between them."""
    statistics: dict[str, list[Any]] | None = None
    """Of its pixel_format, if the dataset stores them."""

    def read(self, first: int, count: int, stride: int) -> Iterator[np.ndarray]:
        indices = self.frame_indices or range(first + count)
        pixel_format = "rgb24" if self.depth_levels is None else "gray12le"
        frames = read_video_frames(
            self.files[0], self.start, self.fps, indices[first : first + count : stride], pixel_format
        )
        return frames if self.depth_levels is None else map(self.depth_levels.take, frames)

    def select_rows(self, rows: slice) -> "VideoFrameReader":
        if self.frame_indices:
            return replace(self, frame_indices=self.frame_indices[rows])
        return replace(self, start=self.start + rows.start / self.fps)


@dataclass(frozen=True)
class FileFrameReader:
    files: list[Path]
    is_depth: bool
    start = 0.0

    def read(self, first: int, count: int, stride: int) -> Iterator[np.ndarray]:
        for path in self.files[first : first + count : stride]:
            image = read_image(path, cv2.IMREAD_UNCHANGED if self.is_depth else cv2.IMREAD_COLOR_RGB)
            with prefix_errors(path):
                yield to_millimeters(image) if self.is_depth else image

    def select_rows(self, rows: slice) -> "FileFrameReader":
        return replace(self, files=self.files[rows])


@dataclass(frozen=True)
class TableFrameReader:
    files: tuple[Path]
    start: int
    column: str
    root: Path
    """Of the dataset, for cells that name a file."""
    depth_unit: float | None = None
    """For depth, the millimeters per unit of a float image."""

    def read(self, first: int, count: int, stride: int) -> Iterator[np.ndarray]:
        for data in self.read_cells(first, count, stride):
            with prefix_errors(f"{self.files[0]}, {self.column}"):
                if self.depth_unit:
                    yield to_millimeters(decode_image_bytes(data), self.depth_unit)
                else:
                    yield decode_image_bytes(data, cv2.IMREAD_COLOR_RGB)

    def select_rows(self, rows: slice) -> "TableFrameReader":
        return replace(self, start=self.start + rows.start)

    def read_cells(self, first: int, count: int, stride: int = 1) -> Iterator[bytes]:
        try:
            with pq.ParquetFile(self.files[0], buffer_size=2**20) as file:
                ends = np.cumsum([0, *(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))])
                group = int(np.searchsorted(ends, self.start + first, side="right")) - 1
                batches = file.iter_batches(8, range(group, file.num_row_groups), [self.column])
                offset = int(self.start + first - ends[group])
                cells = (cell for batch in batches for cell in batch[self.column])
                yield from (
                    self._read_cell(cell.as_py()) for cell in itertools.islice(cells, offset, offset + count, stride)
                )
        except (pa.ArrowException, KeyError) as error:
            raise UnderstudyError(f"{self.files[0]} does not hold the images of {self.column}: {error}") from None

    def _read_cell(self, cell: Any) -> bytes:
        if not isinstance(cell, dict) or not (cell.get("bytes") or cell.get("path")):
            raise UnderstudyError(f"{self.files[0]} has a row of {self.column} that holds no image")
        return cell.get("bytes") or resolve_dataset_path(self.root, cell["path"]).read_bytes()


def resolve_dataset_path(root: Path, relative_path: str) -> Path:
    """For a path that comes from the dataset itself. Links are followed, since a hub's cache consists of them."""
    if Path(relative_path).is_absolute() or ".." in Path(relative_path).parts or "\0" in relative_path:
        raise UnderstudyError(f"'{relative_path}' is not a path inside the dataset")
    return root / relative_path
