"""Reads the IRIS format, as `convert` writes it and as other recorders do."""

import functools
import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from episode_io.dataset import DEFAULT_TASK, Dataset, Episode, Stream, VectorFeature, compute_next_states
from episode_io.editing.operations import slice_episode
from episode_io.formats.iris.layout import (
    COMMANDS,
    FEATURE_PREFIXES,
    FORMAT_LABEL,
    META,
    POSITION_PREFIX,
    STATES,
    EpisodeMetadata,
    find_episode_directories,
)
from episode_io.media.masks import get_iris_mask_path
from episode_io.media.readers import FileFrameReader
from policy_core.chunk import interpolate_rows
from policy_core.errors import UnderstudyError
from policy_core.files.documents import read_json
from policy_core.files.paths import list_children
from policy_core.files.tables import CsvTable
from policy_core.stamps import SECOND, compute_max_gap

_DEFAULT_CAMERA = "wrist"
"""The name of rgb/, if the episode does not give one."""


def read_iris(root: Path) -> Dataset:
    """An episode with a gap in its timestamps is read as several."""
    directories = find_episode_directories(root)
    all_metadata = [
        read_json(EpisodeMetadata, directory / META) if (directory / META).exists() else EpisodeMetadata()
        for directory in directories
    ]
    provenance = next((metadata.understudy for metadata in reversed(all_metadata) if metadata.understudy), None)
    robot = provenance.robot if provenance else None
    joint_names = robot.joint_names if robot else []
    episodes: list[Episode] = []
    for directory, metadata in zip(directories, all_metadata, strict=True):
        joint_names, episode = _read_episode(
            directory, metadata, joint_names, provenance.camera if provenance else None
        )
        if episodes and (mismatched_streams := set(episode.frame_readers) ^ set(episodes[0].frame_readers)):
            names = ", ".join(sorted(map(str, mismatched_streams)))
            raise UnderstudyError(
                f"{directories[0].name} and {directory} differ in their cameras: only one has {names}"
            )
        episodes.append(episode)
    rates = [episode.fps for episode in episodes if episode.fps]
    fps = provenance.fps if provenance else round(float(np.median(rates or [0])))
    if not fps:
        raise UnderstudyError(f"the timestamps in {root} give no rate of 1 Hz or more. Are they in seconds?")
    for directory, episode in zip(directories, episodes, strict=True):
        if episode.fps and abs(episode.fps - fps) > max(0.15 * fps, 0.5):
            raise UnderstudyError(f"{directory} runs at {episode.fps:.1f} Hz, and the other episodes at {fps:g}")
    segments = [segment for episode in episodes for segment in _split_at_gaps(episode, fps)]
    episodes = [
        replace(segment, index=index, fps=fps, get_mask_path=functools.partial(_get_mask_path, segment))
        for index, segment in enumerate(segments)
    ]
    return Dataset(root, FORMAT_LABEL, fps, joint_names, list(episodes[0].frame_readers), episodes, robot)


def _get_mask_path(episode: Episode, camera: str, frame_index: int) -> Path:
    return get_iris_mask_path(episode.frame_readers[Stream(camera)].files[frame_index])


def _read_episode(
    directory: Path, metadata: EpisodeMetadata, joint_names: list[str], first_camera: str | None
) -> tuple[list[str], Episode]:
    """The columns are in the order of `joint_names`, unless that is empty."""
    table = CsvTable(directory / STATES)
    start, times = table.read_times()
    if metadata.num_frames not in (None, len(times)):
        raise UnderstudyError(f"{table.path} has {len(times)} rows, and {META} says {metadata.num_frames}")
    joint_names, state = _read_positions(table, joint_names)
    action = compute_next_states(state)
    if is_commanded := (directory / COMMANDS).exists():
        commands = CsvTable(directory / COMMANDS)
        command_start, command_times = commands.read_times()
        command_times += float(command_start - start)
        if command_times[0] > times[-1] or command_times[-1] < 0:
            raise UnderstudyError(
                f"{commands.path} begins {command_times[0]:+g} s from the joint states, and misses them"
            )
        targets = interpolate_rows(times, command_times, _read_positions(commands, joint_names)[1])
        action = np.where((times < command_times[0] - 0.01)[:, None], action, targets)
    features = {}
    for key, prefix in FEATURE_PREFIXES.items():
        if names := [name for name in joint_names if table.find_column(prefix + name) is not None]:
            columns = [table.read_numbers(prefix + name, is_optional=True) for name in names]
            features[key] = VectorFeature(names, np.column_stack(columns))
    if abs(start) >= 9e9:
        raise UnderstudyError(f"{table.path} begins at {start}. Is its timestamp in seconds?")
    stamps = int(start * SECOND) + np.rint(times * SECOND).astype(np.int64)
    intervals = np.diff(times)
    fps = 1 / intervals[intervals < 1.5 * np.median(intervals)].mean() if len(intervals) else 0.0
    task = metadata.task if isinstance(metadata.task, str) else DEFAULT_TASK
    origin = metadata.understudy.origin if metadata.understudy else None
    readers = _create_frame_readers(directory, len(times), first_camera)
    return joint_names, Episode(0, fps, state, action, readers, features, task, stamps, is_commanded, origin)


def _read_positions(table: CsvTable, joint_names: list[str]) -> tuple[list[str], np.ndarray]:
    """From one column per joint, or from one column `positions` of lists."""
    table_joints = [name[len(POSITION_PREFIX) :] for name in table.header if name.lower().startswith(POSITION_PREFIX)]
    if not table_joints and table.find_column("positions") is not None:
        cells = [
            (line, re.findall(r"[^][(),\s]+", text.replace("np.float64", "")))
            for line, text in table.get_cells("positions")
        ]
        joint_names = joint_names or [f"joint_{index + 1}" for index in range(len(cells[0][1]))]
        for line, texts in cells:
            if not texts or len(texts) != len(joint_names):
                raise UnderstudyError(
                    f"{table.path}, line {line}: {len(texts)} positions for {len(joint_names)} joints"
                )
        rows = [[table.parse_number(line, text, "a position") for text in texts] for line, texts in cells]
        return joint_names, np.array(rows)
    joint_names = joint_names or table_joints or ["<joint>"]
    table.require_columns([POSITION_PREFIX + name for name in joint_names])
    if len(table_joints) != len(joint_names):
        raise UnderstudyError(
            f"{table.path} has {len(table_joints)} joints, and the tables before it {len(joint_names)}"
        )
    return joint_names, np.column_stack([table.read_numbers(POSITION_PREFIX + name) for name in joint_names])


def _create_frame_readers(directory: Path, row_count: int, first_camera: str | None) -> dict[Stream, FileFrameReader]:
    first_camera = first_camera or ("rgb" if (directory / f"rgb_{_DEFAULT_CAMERA}").exists() else _DEFAULT_CAMERA)
    readers = {}
    for child in sorted(list_children(directory), key=lambda path: not path.name.lower().startswith("rgb")):
        name_match = re.fullmatch(r"(rgb|depth)(?:_([\w.-]+))?", child.name, re.IGNORECASE)
        if not name_match or not child.is_dir():
            continue
        stream = Stream(name_match[2] or first_camera, name_match[1].lower() == "depth")
        matches = (re.fullmatch(r"\D*(\d+)\.(png|jpe?g)", path.name, re.IGNORECASE) for path in list_children(child))
        files = sorted((int(match[1]), child / match[0]) for match in matches if match)
        if not files and stream.is_depth:
            continue
        indices = [index for index, _ in files]
        if indices not in (list(range(row_count)), list(range(1, row_count + 1))):
            index_range = f", numbered {indices[0]} to {indices[-1]}," if files else ""
            raise UnderstudyError(f"{child} has {len(files)} frames{index_range} for the {row_count} rows of {STATES}")
        readers[stream] = FileFrameReader([path for _, path in files], stream.is_depth)
    return readers


def _split_at_gaps(episode: Episode, fps: float) -> list[Episode]:
    assert episode.stamps is not None
    starts = np.flatnonzero(np.diff(episode.stamps) > compute_max_gap(SECOND / fps)) + 1
    return [slice_episode(episode, slice(*bounds)) for bounds in itertools.pairwise([0, *starts, len(episode)])]
