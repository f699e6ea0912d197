"""The extension point `understudy.formats`."""

from pathlib import Path
from typing import Protocol

from episode_io.dataset import Dataset
from episode_io.formats.writer import DatasetWriter
from policy_core.registry import Registry

DEFAULT_FORMAT = "lerobot"


class DatasetFormat(Protocol):
    """The entry point is a class with this interface, whose constructor takes no arguments."""

    def is_dataset(self, directory: Path) -> bool:
        """Whether `directory` is in this format. It must be fast, since every input path is tested."""

    def read_dataset(self, directory: Path, state_keys: str | None, action_keys: str | None) -> Dataset:
        """The keys are the values of `convert --state` and `--action`, which a format may ignore."""

    def create_writer(self, dataset: Dataset) -> DatasetWriter:
        """A writer that appends to `dataset.root`, which may not exist yet."""

    def find_marker(self, directory: Path) -> str | None:
        """The relative path of a file that shows that this format's writer created `directory`.

        Without one, `convert` neither appends to the directory nor replaces it.
        """

    def is_managed_file(self, relative_path: str) -> bool:
        """Whether the writer creates this file. No other file is ever deleted."""


def load_format(name: str) -> DatasetFormat:
    return Registry.FORMATS.load_extension(name)()


def detect_format(directory: Path) -> str | None:
    """The name of the format that `directory` is in. The default format is tested first."""
    names = sorted(Registry.FORMATS.list_names(), key=lambda name: name != DEFAULT_FORMAT)
    return next((name for name in names if load_format(name).is_dataset(directory)), None)
