"""Copies datasets, and distinguishes a writer's files from the user's."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from episode_io.dataset import Dataset
from episode_io.formats.interface import load_format
from episode_io.read import read_dataset, require_format
from policy_core.cli.console import track_progress
from policy_core.files.outputs import link_file


def list_files(root: Path) -> list[str]:
    """Relative to `root`, including links, and excluding a file manager's metadata."""
    paths = (directory / name for directory, _, names in root.walk() for name in names if name != ".DS_Store")
    return sorted(str(path.relative_to(root)) for path in paths)


def find_unmanaged_files(root: Path, format_name: str) -> list[str]:
    """The files below `root` that the format's writer does not create."""
    dataset_format = load_format(format_name)
    return [path for path in list_files(root) if not dataset_format.is_managed_file(path)]


def copy_dataset(dataset: Dataset, output_directory: Path, format_name: str) -> None:
    """Images that the format can store as they are encoded are not encoded again."""
    writer = load_format(format_name).create_writer(replace(dataset, root=output_directory, episodes=[]))
    for episode in track_progress(dataset.episodes, len(dataset.episodes), "Copying episodes"):
        writer.copy_episode(episode)
    writer.write_metadata()


def remove_episodes(root: Path, indices: set[int]) -> None:
    """This is not atomic, so `root` must be a staged dataset. Unmanaged files are preserved."""
    dataset = read_dataset(root)
    format_name = require_format(root)
    episodes = [episode for episode in dataset.episodes if episode.index not in indices]
    with tempfile.TemporaryDirectory(dir=root.parent) as parent:
        copy_root = Path(parent, "copy")
        copy_dataset(replace(dataset, episodes=episodes), copy_root, format_name)
        for path in find_unmanaged_files(root, format_name):
            link_file(root / path, copy_root / path)
        shutil.rmtree(root)
        copy_root.rename(root)
