"""Adds sources to a dataset, one at a time, and records the outcome of every source."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bag_to_episodes.bags.bag_files import BagFiles
from bag_to_episodes.conversion.sources import Source, create_dataset_source, open_bag_source
from episode_io.dataset import Dataset, Episode, Origin
from episode_io.editing.operations import reorder_joints, require_same_features, require_same_units
from episode_io.formats.copying import remove_episodes
from episode_io.formats.interface import DEFAULT_FORMAT, load_format
from episode_io.formats.writer import DatasetWriter
from episode_io.quality.motion_checks import check_idle_start
from episode_io.read import read_dataset
from policy_core.cli.console import log_info, track_progress
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import link_tree, mark_resumable
from policy_core.robot.schema import RobotConfig


@dataclass(frozen=True)
class ConversionOptions:
    dataset_format: str | None = None
    task: str | None = None
    leave_out: Collection[str] = ()
    state: str | None = None
    action: str | None = None
    overwrite: bool = False


def list_origins(dataset: Dataset) -> list[Origin]:
    return [episode.origin for episode in dataset.episodes if episode.origin]


class Conversion:
    def __init__(self, existing: Dataset | None, robot: RobotConfig | None, options: ConversionOptions) -> None:
        """`existing` is the dataset to append to."""
        self.options = options
        self.writer: DatasetWriter | None = None
        self._existing = existing
        self._robot = robot
        self._format = load_format(options.dataset_format or DEFAULT_FORMAT)
        self._converted_ids = {origin.id for origin in list_origins(existing)} if existing else set()
        self._converted_signatures: set[str] = set()
        self._paths_by_warning: dict[str, list[Path]] = defaultdict(list)
        self._errors: list[str] = []
        self._skipped_count = 0
        self._removed_count = 0

    @property
    def episode_count(self) -> int:
        return len(self.writer.episodes) if self.writer else 0

    def open_output(self, staging_directory: Path) -> None:
        self._staging_directory = staging_directory
        if staging_directory.exists():
            log_info("Resuming an interrupted run")
        elif self._existing:
            link_tree(self._existing.root, staging_directory)
        else:
            return
        dataset = read_dataset(staging_directory)
        if robot := self._robot:
            require_same_features(replace(dataset, fps=robot.fps, joint_names=robot.joint_names, robot=robot), dataset)
        self._open_writer(dataset)
        self._converted_ids |= {origin.id for origin in list_origins(dataset)} | set(dataset.dropped_ids)
        self._converted_signatures = {origin.bag_signature for origin in list_origins(dataset)}

    def _open_writer(self, dataset: Dataset) -> DatasetWriter:
        self.writer = self._format.create_writer(replace(dataset, root=self._staging_directory))
        return self.writer

    def add_source(self, location: BagFiles | Path, shows_progress: bool) -> None:
        """`location` is a bag, or a dataset's directory. An `UnderstudyError` is recorded, and not raised."""
        path = location.path if isinstance(location, BagFiles) else location
        options = self.options
        previous_count = self.episode_count
        try:
            context: AbstractContextManager[Source]
            if isinstance(location, Path):
                dataset = read_dataset(location, options.state, options.action)
                context = nullcontext(create_dataset_source(dataset, self._robot, options.leave_out))
            elif location.signature in self._converted_signatures or not self._robot:
                self._skipped_count += 1
                return
            else:
                context = open_bag_source(location, self._robot, options.leave_out)
            with context as source:
                warnings = self._write_source(source, shows_progress)
        except UnderstudyError as error:
            added_count = self.episode_count - previous_count
            suffix = f" (its first {added_count} episodes were kept)" if added_count else ""
            self._errors.append(f"{path}: {error}{suffix}")
        else:
            for text in dict.fromkeys(warnings):
                self._paths_by_warning[text].append(path)

    def _write_source(self, source: Source, shows_progress: bool) -> list[str]:
        """Returns the source's warnings."""
        if source.errors:
            raise UnderstudyError("; ".join(source.errors))
        dataset = source.dataset
        warnings = source.warnings
        written = self.writer.episodes if self.writer else []
        superseded = {
            episode.index: episode.origin.id
            for episode in written
            if episode.origin and source.supersedes(episode.origin)
        }
        converted_ids = self._converted_ids - set(superseded.values())
        complete_episodes = [episode for episode in written if episode.index not in superseded]
        new_episodes = [
            episode
            for episode in dataset.episodes
            if not (episode.origin and episode.origin.id in converted_ids)
            and not _is_partial_copy(episode, complete_episodes)
        ]
        if dataset.episodes and not new_episodes and not superseded:
            self._skipped_count += 1
            return []
        if duplicate_count := len(dataset.episodes) - len(new_episodes):
            warnings.append(f"skipped {duplicate_count} episodes that were converted before")
        writer = self.writer if self.writer and written else self._open_writer(replace(dataset, episodes=[]))
        require_same_features(dataset, writer.dataset)
        require_same_units(dataset, replace(writer.dataset, episodes=writer.episodes))
        pairs = zip(new_episodes, source.read_frames(new_episodes), strict=True)
        has_several = len(new_episodes) > 1
        for episode, frames in (
            track_progress(pairs, len(new_episodes), "Converting") if shows_progress and has_several else pairs
        ):
            if shows_progress and not has_several:
                frames = track_progress(frames, len(episode) * len(dataset.streams), "Converting images")
            reordered = reorder_joints(episode, dataset.joint_names, writer.dataset.joint_names)
            writer.add_episode(replace(reordered, task=self.options.task or episode.task), frames)
            writer.dataset = replace(writer.dataset, robot=self._robot or writer.dataset.robot)
            warnings += check_idle_start(episode)
        if superseded:
            self._remove_episodes(writer, set(superseded))
            warnings.append(f"replaced {len(superseded)} episodes from when the recording was incomplete")
        return warnings

    def _remove_episodes(self, writer: DatasetWriter, indices: set[int]) -> None:
        if len(indices) == len(writer.episodes):
            raise UnderstudyError("it has no episode, and the dataset holds only its incomplete ones. Delete that")
        mark_resumable(self._staging_directory, "")
        writer.write_metadata()
        remove_episodes(self._staging_directory, indices)
        self._open_writer(read_dataset(self._staging_directory))
        self._removed_count += len(indices)

    def finish_output(self, source_count: int) -> dict[str, Any]:
        """Write the metadata, and return the command's result."""
        warnings = [
            f"{'every source' if 1 < len(paths) == source_count else ', '.join(map(str, paths))}: {text}"
            for text, paths in self._paths_by_warning.items()
        ]
        if self._skipped_count and self._existing and self._robot not in (None, self._existing.robot):
            warnings.append("the robot file has changed. Only --overwrite converts the skipped sources again")
        if not self.writer or not self.writer.episodes:
            raise UnderstudyError("No episode could be converted.\n" + "\n".join(self._errors + warnings))
        self.writer.write_metadata()
        dataset = replace(self.writer.dataset, episodes=self.writer.episodes)
        existing_count = len(self._existing.episodes) if self._existing else 0
        return {
            "sources": source_count - len(self._errors) - self._skipped_count,
            "skipped": self._skipped_count,
            "added": len(dataset.episodes) + self._removed_count - existing_count,
            "episodes": len(dataset.episodes),
            "frames": sum(map(len, dataset.episodes)),
            "simulated": dataset.is_simulated,
            "notes": warnings,
            "problems": self._errors,
        }


def _is_partial_copy(episode: Episode, others: list[Episode]) -> bool:
    """Whether `episode` comes from a truncated copy of a bag, and one of `others` starts with the same states."""
    if not (episode.origin and episode.origin.is_recovered):
        return False
    states = episode.state[:-1]  # the last one may lack the sample after it
    candidates = [other for other in others if other.state.shape[1] == states.shape[1]]
    return any(len(other) >= len(episode) and np.allclose(other.state[: len(states)], states) for other in candidates)
