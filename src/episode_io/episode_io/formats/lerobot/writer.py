"""Writes a LeRobot v3.0 dataset, with one episode per file.

Color is H.264. Depth is 16-bit PNG in the tables, since LeRobot's depth video has only 12 bits.
"""

import functools
import itertools
import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from episode_io.dataset import INTERVENTION, Dataset, Episode, Stream
from episode_io.formats.lerobot.layout import (
    ACTION,
    CAMERA_PREFIX,
    DATA_PATH,
    FILES_PER_CHUNK,
    INFO,
    PROVENANCE,
    STATE,
    VIDEO_PATH,
    Provenance,
)
from episode_io.formats.lerobot.metadata import create_info, create_task_table, describe_image_feature
from episode_io.formats.lerobot.statistics import STATISTIC_NAMES, Statistics, compute_statistics, merge_statistics
from episode_io.formats.writer import DatasetWriter, FrameIterator
from episode_io.media.masks import get_lerobot_mask_path
from episode_io.media.png_files import open_png_writer
from episode_io.media.readers import FrameReader, TableFrameReader, VideoFrameReader
from episode_io.media.video import VideoWriter
from policy_core.errors import UnderstudyError
from policy_core.files.documents import read_json
from policy_core.files.outputs import link_file

_EPISODES_PATH = "meta/episodes/chunk-000/file-000.parquet"
_IMAGE_CELL = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_IMAGES_PER_ROW_GROUP = 32
_ROWS_PER_GROUP = 1000
_PIXELS_PER_EPISODE = 4000
"""The approximate size of the sample from which image statistics are computed."""


def _get_file_location(episode_index: int) -> dict[str, int]:
    return dict(zip(("chunk_index", "file_index"), divmod(episode_index, FILES_PER_CHUNK), strict=True))


class LeRobotWriter(DatasetWriter):
    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self._root = dataset.root
        self._image_keys = {stream: f"{CAMERA_PREFIX}{stream}" for stream in dataset.streams}
        self._staging_directory = self._root / ".pending"
        self._entries: list[dict[str, Any]] = (
            pq.read_table(self._root / _EPISODES_PATH).to_pylist() if self.episodes else []
        )
        self._task_indices: dict[str, int] = {}
        self._extra_schema: dict[str, tuple[list[str], np.dtype]] = {}
        self._linked_videos: dict[tuple[str, Path], dict[str, int]] = {}
        self._outdated_count = 0
        """The number of initial episodes whose tables lack columns that later episodes added."""
        origin_count = len(read_json(Provenance, self._root / PROVENANCE).origins) if self.episodes else 0
        for index, episode in enumerate(self.episodes):
            location = _get_file_location(index)
            if index >= origin_count or any(self._entries[index][f"data/{key}"] != location[key] for key in location):
                raise UnderstudyError("another program has written to it. Convert it and the bags into a new dataset")
            self._extend_schema(episode, is_first=not index)

    def _extend_schema(self, episode: Episode, is_first: bool) -> bool:
        """Add the episode's task and extra features. Returns whether the features changed."""
        self._task_indices.setdefault(episode.task, len(self._task_indices))
        previous_schema = dict(self._extra_schema)
        for key in {**previous_schema, **episode.extra_features}:
            names, values = episode.extra_features.get(key, ([], np.empty(0, np.float32)))
            known_names, dtype = previous_schema.get(key, (names if is_first else [], values.dtype))
            if key != INTERVENTION:  # a missing value is NaN, which needs a float
                dtype = np.result_type(dtype, values.dtype if known_names == names else np.float32)
            self._extra_schema[key] = list(dict.fromkeys(known_names + names)), dtype
        return self._extra_schema != previous_schema

    def can_copy(self, stream: Stream, reader: FrameReader) -> bool:
        if isinstance(reader, VideoFrameReader):
            return not stream.is_depth and not reader.frame_indices and reader.files[0].suffix == ".mp4"
        return isinstance(reader, TableFrameReader) and reader.depth_unit == 1

    def write_episode(self, episode: Episode, frames: FrameIterator, copied_streams: Collection[Stream]) -> None:
        length = len(episode)
        location = _get_file_location(episode.index)
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        pixels = self._encode_frames(
            frames, length, [stream for stream in self._image_keys if stream not in copied_streams]
        )
        if self._extend_schema(episode, is_first=not self._entries):
            self._outdated_count = len(self._entries)
        start_index = self._entries[-1]["dataset_to_index"] if self._entries else 0
        entry: dict[str, Any] = {"episode_index": episode.index, "tasks": [episode.task], "length": length}
        entry |= {f"data/{name}": value for name, value in location.items()}
        entry |= {"dataset_from_index": start_index, "dataset_to_index": start_index + length}
        cells: dict[str, Iterator[bytes]] = {}
        for stream, key in self._image_keys.items():
            reader = episode.frame_readers[stream] if stream in copied_streams else None
            if isinstance(reader, TableFrameReader):
                cells[key] = reader.read_cells(0, length)
            elif stream.is_depth:
                cells[key] = map(
                    Path.read_bytes, [self._staging_directory / key / f"{index}.png" for index in range(length)]
                )
            else:
                start_time = float(reader.start) if reader else 0.0
                segment = {
                    **self._install_video(key, reader, location),
                    "from_timestamp": start_time,
                    "to_timestamp": start_time + length / self.dataset.fps,
                }
                entry |= {f"videos/{key}/{name}": value for name, value in segment.items()}
            statistics = (
                _get_copied_statistics(stream, reader, length) if reader else compute_statistics(pixels[stream], length)
            )
            entry |= {f"stats/{key}/{name}": value for name, value in statistics.items()}
        self._write_table(episode, entry, cells)
        self.copy_masks(episode, functools.partial(get_lerobot_mask_path, self._root, episode.index))
        self._entries.append(entry | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0})

    def _install_video(self, key: str, reader: FrameReader | None, location: dict[str, int]) -> dict[str, int]:
        """Move the encoded video to `location`, or link that of `reader`. Episodes that shared a file still do."""
        path = VIDEO_PATH.format(video_key=key, **location)
        if not reader:
            (self._staging_directory / f"{key}.mp4").rename(self._prepare_output_path(path))
            return location
        if (key, reader.files[0]) not in self._linked_videos:
            link_file(reader.files[0].resolve(), self._prepare_output_path(path))
        return self._linked_videos.setdefault((key, reader.files[0]), location)

    def _encode_frames(self, frames: FrameIterator, length: int, streams: list[Stream]) -> dict[Stream, np.ndarray]:
        """Returns a sample of every stream's pixels, (pixels, channels, 1, 1). Colors are from 0 to 1."""
        rng = np.random.default_rng(0)
        samples: dict[Stream, list[np.ndarray]] = {stream: [] for stream in streams}
        counters = {stream: itertools.count() for stream in self._image_keys}
        stride = length // 100 + 1
        pixel_count = _PIXELS_PER_EPISODE * stride // length + 1
        with ExitStack() as stack:
            write_png = stack.enter_context(open_png_writer())
            videos = {
                stream: stack.enter_context(
                    closing(VideoWriter(self._staging_directory / f"{key}.mp4", self.dataset.fps))
                )
                for stream, key in self._image_keys.items()
                if not stream.is_depth and stream in streams
            }
            for stream, image in frames:
                index = next(counters[stream])
                if stream.is_depth:
                    write_png(self._staging_directory / self._image_keys[stream] / f"{index}.png", image)
                else:
                    videos[stream].write(image)
                if index % stride == 0:
                    rows, columns = rng.integers(image.shape[:2], size=(pixel_count, 2)).T
                    samples[stream].append(image[rows, columns].reshape(pixel_count, -1, 1, 1))
        return {stream: np.concatenate(parts) / (1 if stream.is_depth else 255) for stream, parts in samples.items()}

    def _create_columns(self, episode: Episode, start_index: int) -> dict[str, np.ndarray]:
        length = len(episode)
        columns = {ACTION: episode.action.astype(np.float32), STATE: episode.state.astype(np.float32)}
        for key, (names, dtype) in self._extra_schema.items():
            feature = episode.extra_features.get(key)
            values_by_name = dict(zip(feature.names, feature.values.T, strict=True)) if feature else {}
            default = np.full(length, 0 if key == INTERVENTION else np.nan)
            columns[key] = np.column_stack([values_by_name.get(name, default) for name in names]).astype(dtype)
        return columns | {
            "timestamp": (np.arange(length) / self.dataset.fps).astype(np.float32),
            "frame_index": np.arange(length),
            "episode_index": np.full(length, episode.index),
            "index": start_index + np.arange(length),
            "task_index": np.full(length, self._task_indices[episode.task]),
        }

    def _write_table(self, episode: Episode, entry: dict[str, Any], cells: dict[str, Iterator[bytes]]) -> None:
        """Also adds the columns' statistics to `entry`."""
        arrays = {}
        for key, values in self._create_columns(episode, entry["dataset_from_index"]).items():
            entry |= {f"stats/{key}/{name}": value for name, value in compute_statistics(values, len(episode)).items()}
            width = values.size // len(values)
            arrays[key] = pa.FixedSizeListArray.from_arrays(values.ravel(), width) if width > 1 else values.ravel()
        table = pa.table(arrays)
        group_size = _IMAGES_PER_ROW_GROUP if cells else _ROWS_PER_GROUP
        schema = pa.schema([*table.schema, *(pa.field(key, _IMAGE_CELL) for key in cells)])
        path = self._prepare_output_path(".pending/table")
        with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=list(arrays)) as file:
            for start in range(0, len(episode), group_size):
                row_group = table.slice(start, group_size)
                for key, encoded_images in cells.items():
                    column = [{"bytes": data} for data in itertools.islice(encoded_images, group_size)]
                    row_group = row_group.append_column(key, pa.array(column, _IMAGE_CELL))
                file.write_table(row_group)
        path.rename(self._prepare_output_path(DATA_PATH.format(**_get_file_location(episode.index))))

    def write_metadata(self) -> None:
        self._rewrite_outdated_tables()
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        pq.write_table(pa.Table.from_pylist(self._entries), self._prepare_output_path(_EPISODES_PATH))
        pq.write_table(create_task_table(list(self._task_indices)), self._prepare_output_path("meta/tasks.parquet"))
        tables = [
            self._create_columns(episode, entry["dataset_from_index"])
            for episode, entry in zip(self.episodes, self._entries, strict=True)
        ]
        frame_count = self._entries[-1]["dataset_to_index"]
        statistics = {
            key: compute_statistics(np.concatenate([table[key] for table in tables]), frame_count) for key in tables[0]
        }
        for key in self._image_keys.values():
            parts = [{name: entry[f"stats/{key}/{name}"] for name in STATISTIC_NAMES} for entry in self._entries]
            statistics[key] = merge_statistics(parts)
        dataset = replace(self.dataset, episodes=self.episodes)
        info = create_info(dataset, len(self._task_indices), self._describe_features(tables[0]))
        provenance = Provenance(
            robot=dataset.robot,
            origins=[episode.origin for episode in self.episodes],
            dropped_ids=list(dataset.dropped_ids),
            sensor_features=dataset.sensor_features,
        )
        for path, content in {"meta/stats.json": statistics, INFO: info, PROVENANCE: provenance.model_dump()}.items():
            self._prepare_output_path(path).write_text(json.dumps(content, indent=2))

    def _rewrite_outdated_tables(self) -> None:
        depth_keys = [key for stream, key in self._image_keys.items() if stream.is_depth]
        for episode, entry in zip(self.episodes[: self._outdated_count], self._entries, strict=False):
            path = self._root / DATA_PATH.format(**_get_file_location(episode.index))
            cells = {
                key: TableFrameReader((path,), 0, key, self._root).read_cells(0, len(episode)) for key in depth_keys
            }
            self._write_table(episode, entry, cells)
        self._outdated_count = 0

    def _describe_features(self, columns: dict[str, np.ndarray]) -> dict[str, Any]:
        names_by_key = dict.fromkeys((ACTION, STATE), self.dataset.joint_names)
        names_by_key |= {key: names for key, (names, _) in self._extra_schema.items()}
        features: dict[str, Any] = {
            key: {"dtype": values.dtype.name, "shape": [values.size // len(values)], "names": names_by_key.get(key)}
            for key, values in columns.items()
        }
        for stream, key in self._image_keys.items():
            video_path = self._root / VIDEO_PATH.format(video_key=key, **_get_file_location(0))
            features[key] = describe_image_feature(stream, self.image_shapes[stream], self.dataset.fps, video_path)
        return features

    def _prepare_output_path(self, relative_path: str) -> Path:
        """Unlinks an existing file, which may be a hard link into the dataset that is being extended."""
        path = self._root / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path


def _get_copied_statistics(stream: Stream, reader: FrameReader, length: int) -> Statistics:
    """The stored statistics, or else those of the first frame."""
    if isinstance(reader, VideoFrameReader) and reader.statistics:
        return reader.statistics | {"count": [length]}
    image = next(reader.read(0, 1, 1))
    pixels = image.reshape(image.shape[0] * image.shape[1], -1, 1, 1)
    sample = pixels[:: len(pixels) // _PIXELS_PER_EPISODE + 1]
    return compute_statistics(sample / (1 if stream.is_depth else 255), length)
