"""The entry point of `--format iris`."""

import re
from pathlib import Path

from episode_io.dataset import Dataset
from episode_io.formats.iris.layout import META, find_episode_directories
from episode_io.formats.iris.reader import read_iris
from episode_io.formats.iris.writer import IrisWriter

_MANAGED_PATHS = re.compile(
    r"[^/]+_episode_\d+/(meta\.json|robot/joint_(states|commands)\.csv|(rgb|depth|mask)[^/]*/frame_\d+\.png)"
)


class IrisFormat:
    def is_dataset(self, directory: Path) -> bool:
        return bool(find_episode_directories(directory))

    def read_dataset(self, directory: Path, state_keys: str | None, action_keys: str | None) -> Dataset:
        return read_iris(directory)

    def create_writer(self, dataset: Dataset) -> IrisWriter:
        return IrisWriter(dataset)

    def find_marker(self, directory: Path) -> str | None:
        paths = [episode_directory / META for episode_directory in find_episode_directories(directory)]
        has_provenance = paths and all(path.is_file() and b'"understudy"' in path.read_bytes() for path in paths)
        return str(paths[0].relative_to(directory)) if has_provenance else None

    def is_managed_file(self, relative_path: str) -> bool:
        return bool(_MANAGED_PATHS.fullmatch(relative_path))
