"""The entry point of `--format lerobot`."""

import re
from pathlib import Path

from episode_io.dataset import Dataset
from episode_io.formats.lerobot.layout import INFO, PROVENANCE
from episode_io.formats.lerobot.reader import read_lerobot
from episode_io.formats.lerobot.writer import LeRobotWriter

_MANAGED_PATHS = re.compile(
    r"meta/(info\.json|stats\.json|understudy\.json|tasks\.parquet)|masks/[^/]+/episode_\d+/frame_\d+\.png"
    r"|(data|meta/episodes)/chunk-\d+/file-\d+\.parquet|videos/[^/]+/chunk-\d+/file-\d+\.mp4"
)


class LeRobotFormat:
    def is_dataset(self, directory: Path) -> bool:
        return (directory / INFO).is_file() or (directory / PROVENANCE).is_file()

    def read_dataset(self, directory: Path, state_keys: str | None, action_keys: str | None) -> Dataset:
        return read_lerobot(directory, state_keys, action_keys)

    def create_writer(self, dataset: Dataset) -> LeRobotWriter:
        return LeRobotWriter(dataset)

    def find_marker(self, directory: Path) -> str | None:
        return PROVENANCE if (directory / PROVENANCE).is_file() else None

    def is_managed_file(self, relative_path: str) -> bool:
        return bool(_MANAGED_PATHS.fullmatch(relative_path))
