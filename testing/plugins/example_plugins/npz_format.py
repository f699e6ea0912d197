"""A dataset format: one .npz file per episode, and an index."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from episode_io.dataset import Dataset, Episode, Origin, Stream
from episode_io.formats.writer import DatasetWriter, FrameIterator
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig

INDEX = "npz_index.json"


@dataclass(frozen=True)
class NpzFrameReader:
    files: tuple[Path]
    camera: str
    start: int = 0

    def read(self, first: int, count: int, stride: int) -> Iterator[np.ndarray]:
        with np.load(self.files[0]) as arrays:
            return iter(arrays[f"images.{self.camera}"][self.start + first :][:count:stride])

    def select_rows(self, rows: slice) -> "NpzFrameReader":
        return NpzFrameReader(self.files, self.camera, self.start + rows.start)


class NpzWriter(DatasetWriter):
    def write_episode(self, episode: Episode, frames: FrameIterator, copied_streams: Collection[Stream]) -> None:
        if episode.extra_features or any(stream.is_depth for stream in self.dataset.streams):
            raise UnderstudyError("the npz format stores only states, actions and color images. Pass --leave-out")
        arrays: dict = {"state": episode.state, "action": episode.action}
        for stream, image in frames:
            arrays.setdefault(f"images.{stream}", []).append(image)
        path = self._prepare_path(f"episode_{episode.index}.npz")
        np.savez_compressed(path, **arrays)

    def write_metadata(self) -> None:
        dataset = self.dataset
        index = {
            "fps": dataset.fps,
            "joints": dataset.joint_names,
            "cameras": dataset.cameras,
            "robot": dataset.robot and dataset.robot.model_dump(),
            "origins": [episode.origin and episode.origin.model_dump() for episode in self.episodes],
        }
        self._prepare_path(INDEX).write_text(json.dumps(index))

    def _prepare_path(self, name: str) -> Path:
        self.dataset.root.mkdir(exist_ok=True)
        (self.dataset.root / name).unlink(missing_ok=True)  # it may be a hard link into the previous dataset
        return self.dataset.root / name


class NpzFormat:
    def is_dataset(self, directory: Path) -> bool:
        return (directory / INDEX).is_file()

    def read_dataset(self, directory: Path, state_keys: str | None, action_keys: str | None) -> Dataset:
        index = json.loads((directory / INDEX).read_bytes())
        streams = list(map(Stream, index["cameras"]))
        episodes = []
        for episode_index, stored_origin in enumerate(index["origins"]):
            path = directory / f"episode_{episode_index}.npz"
            readers = {stream: NpzFrameReader((path,), stream.camera) for stream in streams}
            origin = stored_origin and Origin.model_validate(stored_origin)
            with np.load(path) as arrays:
                episodes.append(
                    Episode(episode_index, index["fps"], arrays["state"], arrays["action"], readers, origin=origin)
                )
        robot = index["robot"] and RobotConfig.model_validate(index["robot"])
        return Dataset(directory, "npz", index["fps"], index["joints"], streams, episodes, robot)

    def create_writer(self, dataset: Dataset) -> NpzWriter:
        return NpzWriter(dataset)

    def find_marker(self, directory: Path) -> str | None:
        return INDEX

    def is_managed_file(self, relative_path: str) -> bool:
        return relative_path == INDEX or bool(re.fullmatch(r"episode_\d+\.npz", relative_path))
