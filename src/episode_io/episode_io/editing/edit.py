"""Writes an edited copy of one dataset, or of several merged."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from episode_io.dataset import Dataset, Episode, Stream
from episode_io.editing import operations
from episode_io.formats.copying import copy_dataset
from episode_io.quality.image_checks import ImageChecker
from episode_io.quality.motion_checks import find_active_rows, find_motion_problems
from episode_io.quality.problems import EPISODE_PROBLEMS, IMAGE_PROBLEMS
from episode_io.quality.wraps import find_wrap_periods, unwrap_joints
from episode_io.read import read_dataset, require_format
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.files.outputs import stage_output

_MIN_FRAME_COUNT = 3


@dataclass(frozen=True)
class EditOptions:
    """The options of `understudy edit`."""

    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    drop_problems: Sequence[str] = ()
    trim_idle: bool = False
    drop_cameras: Sequence[str] = ()
    rename_cameras: Sequence[str] = ()
    drop_features: Sequence[str] = ()
    task: str | None = None
    next_state_action: str | None = None
    unwrap: bool = False
    split: Sequence[str] = ()


def edit_datasets(sources: Sequence[Path], output_directory: Path, options: EditOptions) -> dict[str, Any]:
    if unknown := [name for name in options.drop_problems if name not in EPISODE_PROBLEMS]:
        raise UnderstudyError(f"--drop-problem {unknown[0]} is not one of: {', '.join(EPISODE_PROBLEMS)}")
    if options.task is not None and not options.task.strip():
        raise UnderstudyError("--task is empty")
    if inputs := [source for source in sources if output_directory.resolve().is_relative_to(source.resolve())]:
        raise UnderstudyError(f"--out is {inputs[0]} or inside it. `edit` writes a new dataset: choose another path")
    with stage_output(output_directory) as directory:
        datasets = [read_dataset(source) for source in sources]
        original = _merge_datasets(_edit_features(datasets, options))
        dataset = _edit_episodes(original, options)
        if not dataset.episodes:
            raise UnderstudyError("That would drop every episode")
        dataset.require_videos(dataset.cameras)
        selected_indices = {episode.index for episode in dataset.episodes}
        dropped = [episode for episode in original.episodes if episode.index not in selected_indices]
        dropped_ids = [*dataset.dropped_ids, *(episode.origin.id for episode in dropped if episode.origin)]
        copy_dataset(replace(dataset, dropped_ids=dropped_ids), directory, require_format(sources[0]))
    return {
        "dataset": str(output_directory),
        "episodes": len(dataset.episodes),
        "frames": sum(map(len, dataset.episodes)),
        "dropped": [episode.index for episode in dropped],
        "cameras": dataset.cameras,
    }


def _edit_features(datasets: list[Dataset], options: EditOptions) -> list[Dataset]:
    """A camera or feature needs to be in only one of the datasets, so that they can be made compatible."""
    new_names = {}
    for text in options.rename_cameras:
        if not (match := re.fullmatch(r"([^=]+)=([A-Za-z](_?[A-Za-z0-9])*)", text)):
            raise UnderstudyError(f"--rename-camera {text} is not OLD=NEW, with letters, digits and _ in NEW")
        new_names[match[1]] = match[2]
    cameras = {name for dataset in datasets for stream in dataset.streams for name in (stream.camera, str(stream))}
    if unknown := sorted({*options.drop_cameras, *new_names} - cameras):
        raise UnderstudyError(f"There is no camera {unknown[0]}. The cameras are {', '.join(sorted(cameras))}")
    features = {key for dataset in datasets for key in (*dataset.unsupported_features, *dataset.extra_feature_keys)}
    if unknown := sorted(set(options.drop_features) - features):
        raise UnderstudyError(f"There is no feature {unknown[0]}. The features are {', '.join(sorted(features))}")
    edited = []
    for dataset in datasets:
        if unsupported_keys := [key for key in dataset.unsupported_features if key not in options.drop_features]:
            flags = " ".join(f"--drop-feature {key}" for key in unsupported_keys)
            raise UnderstudyError(f"{dataset.root}: the copy cannot hold {', '.join(unsupported_keys)}. Pass {flags}")
        streams = {
            stream: stream._replace(camera=new_names.get(stream.camera, stream.camera))
            for stream in dataset.streams
            if not {stream.camera, str(stream)} & set(options.drop_cameras)
        }
        if len(set(streams.values())) < len(streams):
            raise UnderstudyError("--rename-camera would give two cameras one name")
        if dataset.cameras and all(stream.is_depth for stream in streams):
            raise UnderstudyError("--drop-camera would leave no camera")
        dataset = _rename_robot_cameras(operations.select_streams(dataset, streams), streams)
        edited.append(operations.drop_features(dataset, options.drop_features))
    return edited


def _rename_robot_cameras(dataset: Dataset, streams: dict[Stream, Stream]) -> Dataset:
    """Training takes only the cameras that the dataset's robot has, so they are renamed too."""
    if not (robot := dataset.robot):
        return dataset
    cameras = {}
    for old, new in streams.items():
        if not old.is_depth and (name := robot.find_camera(old.camera)):
            depth = robot.cameras[name].depth if Stream(old.camera, True) in streams else None
            cameras[new.camera] = robot.cameras[name].model_copy(update={"depth": depth})
    return replace(dataset, robot=robot.model_copy(update={"cameras": cameras or robot.cameras}))


def _merge_datasets(datasets: list[Dataset]) -> Dataset:
    """With several, the episodes are renumbered consecutively."""
    merged = datasets[0]
    for dataset in datasets[1:]:
        with prefix_errors(dataset.root):
            operations.require_same_features(dataset, merged)
            operations.require_same_units(dataset, merged)
        added = [
            operations.reorder_joints(episode, dataset.joint_names, merged.joint_names) for episode in dataset.episodes
        ]
        episodes = [replace(episode, index=index) for index, episode in enumerate(merged.episodes + added)]
        dropped_ids = [*merged.dropped_ids, *dataset.dropped_ids]
        merged = replace(merged, episodes=episodes, robot=merged.robot or dataset.robot, dropped_ids=dropped_ids)
    return merged


def _edit_episodes(dataset: Dataset, options: EditOptions) -> Dataset:
    """Every episode keeps its index, so the parts of a split episode have the same one."""
    indices = {episode.index for episode in dataset.episodes}
    selected_indices = _parse_indices(options.keep, indices, "--keep") if options.keep else indices
    selected_indices = selected_indices - _parse_indices(options.drop, indices, "--drop")
    split_frames = _parse_splits(options.split, dataset)
    if not selected_indices:
        return replace(dataset, episodes=[])
    dataset = replace(dataset, episodes=[episode for episode in dataset.episodes if episode.index in selected_indices])
    if options.unwrap:
        dataset = unwrap_joints(dataset, find_wrap_periods(dataset))
    if options.next_state_action:
        joints = dataset.joint_names if options.next_state_action == "all" else options.next_state_action.split(",")
        dataset = operations.use_next_states(dataset, joints)
    parts: list[Episode] = []
    for episode in dataset.episodes:
        frames = [0, *split_frames.get(episode.index, []), len(episode)]
        for rows in map(slice, frames, frames[1:]):
            part = operations.slice_episode(replace(episode, task=options.task or episode.task), rows)
            if not options.trim_idle:
                parts.append(part)
            elif (active := find_active_rows(part)).stop - active.start >= _MIN_FRAME_COUNT:
                parts.append(operations.slice_episode(part, active))
    renumbered = replace(dataset, episodes=[replace(part, index=index) for index, part in enumerate(parts)])
    problems = find_motion_problems(renumbered) if options.drop_problems and parts else []
    if set(options.drop_problems) & set(IMAGE_PROBLEMS):
        frame_iterators = (episode.read_all_frames() for episode in renumbered.episodes)
        problems += ImageChecker().find_problems(renumbered, frame_iterators, lambda _, frames: deque(frames, 0))
    dropped = {index for problem in problems if problem.category in options.drop_problems for index in problem.episodes}
    return replace(dataset, episodes=[part for index, part in enumerate(parts) if index not in dropped])


def _parse_indices(texts: Sequence[str], valid_indices: set[int], option: str) -> set[int]:
    """Every text is a list such as 0,3,10-12."""
    indices: set[int] = set()
    for part in (part for text in texts for part in text.split(",")):
        if not (match := re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)):
            raise UnderstudyError(f"{option} takes episode indices such as 0,3,10-12, and not '{part}'")
        first = int(match[1])
        last = int(match[2] or first)
        if first > last or not {first, last} <= valid_indices:
            raise UnderstudyError(
                f"{option} {part} is no range within the episodes, {min(valid_indices)} to {max(valid_indices)}"
            )
        indices |= {index for index in valid_indices if first <= index <= last}
    return indices


def _parse_splits(texts: Sequence[str], dataset: Dataset) -> dict[int, list[int]]:
    lengths = {episode.index: len(episode) for episode in dataset.episodes}
    frames: dict[int, set[int]] = {}
    for text in texts:
        match = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", text)
        if not match or not 0 < int(match[2]) < lengths.get(int(match[1]), 0):
            raise UnderstudyError(f"--split {text} is not EPISODE:FRAME with a frame inside that episode")
        frames.setdefault(int(match[1]), set()).add(int(match[2]))
    return {index: sorted(frame_indices) for index, frame_indices in frames.items()}
