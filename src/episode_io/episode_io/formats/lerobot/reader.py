"""Reads LeRobot v2.0, v2.1 and v3.0 datasets."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from episode_io.dataset import (
    DEFAULT_TASK,
    INTERVENTION,
    Dataset,
    Episode,
    VectorFeature,
    concatenate_actions,
    concatenate_states,
)
from episode_io.formats.lerobot.info import EpisodeEntry, Info
from episode_io.formats.lerobot.layout import CAMERA_PREFIX, INDEX_COLUMNS, INFO, OTHER_STATE, PROVENANCE, Provenance
from episode_io.formats.lerobot.statistics import STATISTIC_NAMES
from episode_io.media.masks import get_lerobot_mask_path
from episode_io.media.readers import FrameReader, TableFrameReader, VideoFrameReader
from episode_io.media.video import read_video_format
from episode_io.quality.command_checks import assign_columns, compute_joint_ranges, compute_mean_error
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.files.documents import parse_json, read_json, validate_document
from policy_core.files.tables import MAX_SECONDS


def read_lerobot(root: Path, requested_state_keys: str | None, requested_action_keys: str | None) -> Dataset:
    info = read_json(Info, root / INFO)
    with prefix_errors(root / INFO):
        state_keys = info.find_keys("state", requested_state_keys)
        action_keys = info.find_keys("action", requested_action_keys)
        image_keys = info.find_streams()
    joint_names = info.get_joint_names(state_keys)
    action_names = info.get_joint_names(action_keys)
    if len(joint_names) < len(action_names):
        raise UnderstudyError(
            f"{root} has {len(joint_names)} state values and {len(action_names)} actions; every action needs a state"
        )
    has_same_names = set(joint_names) == set(action_names)
    action_order = [action_names.index(name) for name in joint_names] if has_same_names else slice(None)
    other_keys = [
        key for key in info.features if key not in (*state_keys, *action_keys, *image_keys.values(), *INDEX_COLUMNS)
    ]
    extra_keys = [key for key in other_keys if info.features[key].is_vector]
    provenance = (
        read_json(Provenance, root / PROVENANCE) if (root / PROVENANCE).exists() else Provenance(robot=None, origins=[])
    )
    origins = dict(enumerate(provenance.origins))
    read_table = functools.lru_cache(1)(_read_table)
    episodes = []
    has_subtasks = False
    for entry in _read_entries(root, info):
        path = info.locate_file(root, entry)
        index = entry.episode_index
        table = read_table(path, ("episode_index", *state_keys, *action_keys), (*extra_keys, *INDEX_COLUMNS))
        rows = _find_episode_rows(table, index)
        times = _flatten_column(table["timestamp"])[rows] if "timestamp" in table.column_names else None
        if len(entry.tasks or ()) > 1:
            has_subtasks |= (
                "task_index" not in table.column_names or np.ptp(_flatten_column(table["task_index"])[rows]) > 0
            )
        try:
            values = {
                key: _flatten_column(table[key].take(rows)).reshape(entry.length, info.features[key].shape[0])
                for key in (*state_keys, *action_keys, *extra_keys)
                if key in table.column_names
            }
            state = np.hstack([values[key] for key in state_keys]).astype(np.float32)
            action = np.hstack([values[key] for key in action_keys]).astype(np.float32)
        except (ValueError, pa.ArrowException):
            size = f"{entry.length} rows of {len(joint_names)} joints"
            raise UnderstudyError(f"{path} does not hold episode {index}'s {size}") from None
        if not (np.isfinite(state).all() and np.isfinite(action).all()):
            raise UnderstudyError(f"{path}: episode {index} holds NaN or infinity")
        readers = {
            stream: _create_frame_reader(root, info, entry, key, rows, times) for stream, key in image_keys.items()
        }
        features = {
            key: VectorFeature(_get_feature_names(info, key), values[key]) for key in extra_keys if key in values
        }
        episode = Episode(
            index, info.fps, state, action[:, action_order], readers, features, (entry.tasks or [DEFAULT_TASK])[0]
        )
        get_mask_path = functools.partial(get_lerobot_mask_path, root, index)
        episodes.append(replace(episode, origin=origins.get(index), get_mask_path=get_mask_path))
    unsupported_features = [key for key in other_keys if key not in extra_keys]
    if has_subtasks:
        unsupported_features.append("subtasks")
    if len(joint_names) > len(action_names):
        with prefix_errors(root):
            joint_names, episodes = _select_commanded_states(joint_names, action_names, episodes)
    return Dataset(
        root,
        f"LeRobot {info.codebase_version}",
        info.fps,
        joint_names,
        list(image_keys),
        episodes,
        provenance.robot,
        unsupported_features,
        provenance.dropped_ids,
        [spec for spec in provenance.sensor_features if spec.key in extra_keys],
    )


def _get_feature_names(info: Info, key: str) -> list[str]:
    """LeRobot leaves `intervention` unnamed. It gets the name that `convert` gives it, so that datasets merge."""
    names = info.features[key].get_column_names("value")
    return [key] if key == INTERVENTION and names == ["value_0"] else names


def _find_episode_rows(table: pa.Table, episode_index: int) -> np.ndarray:
    """In the order of their frames."""
    rows = np.flatnonzero(table["episode_index"].to_numpy() == episode_index)
    for key in "frame_index", "index", "timestamp":
        if key in table.column_names:
            return rows[np.argsort(_flatten_column(table[key])[rows], kind="stable")]
    return rows


def _select_commanded_states(
    joint_names: list[str], action_names: list[str], episodes: list[Episode]
) -> tuple[list[str], list[Episode]]:
    """Match a state column to every action, by name or else by the data. The other columns become a feature."""
    if action_names[0] != "joint_0" and set(action_names) <= set(joint_names):
        columns = np.array([joint_names.index(name) for name in action_names])
    else:
        states = concatenate_states(episodes)
        stride = len(states) // 1000 + 1
        errors = compute_mean_error(concatenate_actions(episodes)[::stride, :, None] - states[::stride, None])
        columns = assign_columns(errors)
        if (errors[np.arange(len(columns)), columns] > compute_joint_ranges(states[:, columns]) / 4).any():
            raise UnderstudyError(
                f"it has {len(joint_names)} state values and {len(action_names)} actions, and neither the names "
                "nor the data show the state of each action. Give them the same names in meta/info.json"
            )
    other_columns = np.delete(np.arange(len(joint_names)), columns)
    other_names = [joint_names[index] for index in other_columns]

    def select_columns(episode: Episode) -> Episode:
        features = {**episode.extra_features, OTHER_STATE: VectorFeature(other_names, episode.state[:, other_columns])}
        return replace(episode, state=episode.state[:, columns], extra_features=features)

    return [joint_names[index] for index in columns], list(map(select_columns, episodes))


def _flatten_column(column: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.list_flatten(column) if pa.types.is_nested(column.type) else column)


def _create_frame_reader(
    root: Path, info: Info, entry: EpisodeEntry, key: str, rows: np.ndarray, times: np.ndarray | None
) -> FrameReader:
    feature = info.features[key]
    if feature.dtype == "video":
        start = float(getattr(entry, f"videos/{key}/from_timestamp", 0.0))
        depth_levels = feature.compute_depth_levels() if feature.is_depth else None
        statistics: dict[str, Any] = {name: getattr(entry, f"stats/{key}/{name}", None) for name in STATISTIC_NAMES}
        path = info.locate_file(root, entry, key)
        reader = VideoFrameReader(
            (path,), start, info.fps, depth_levels, None, statistics if all(statistics.values()) else None
        )
        return _locate_frames(reader, times, getattr(entry, f"videos/{key}/to_timestamp", None))
    path = info.locate_file(root, entry)
    if (np.diff(rows) != 1).any():
        raise UnderstudyError(f"{path} has episode {entry.episode_index}'s rows out of order")
    return TableFrameReader((path,), int(rows[0]), key, root, feature.depth_unit)


def _locate_frames(reader: VideoFrameReader, times: np.ndarray | None, end: float | None) -> VideoFrameReader:
    """Rows and frames pair in order if their counts are equal, since some recorders store wall-clock timestamps.

    Otherwise a row's timestamp locates its frame.
    """
    (path,) = reader.files
    if times is None or (np.rint(times * reader.fps) == np.arange(len(times))).all() or not path.is_file():
        return reader
    frame_count = read_video_format(path).frame_count if end is None else round((end - reader.start) * reader.fps)
    if frame_count == len(times):
        return reader
    indices = np.rint(times * reader.fps)
    if not (indices[0] >= 0 and (np.diff(indices) >= 0).all() and indices[-1] < (frame_count or 1e9)):
        raise UnderstudyError(f"{path} has {frame_count} frames for {len(times)} rows, whose timestamps do not fit it")
    if (np.diff(indices) == 1).all():
        return reader.select_rows(slice(int(indices[0]), None))
    return replace(reader, frame_indices=tuple(indices.astype(int).tolist()))


def _read_table(path: Path, required: tuple[str, ...] = (), optional: tuple[str, ...] | None = None) -> pa.Table:
    """Without `optional`, the columns of an episode entry are read."""
    try:
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            if missing_names := [name for name in required if name not in names]:
                raise UnderstudyError(f"{path} has no column {', '.join(missing_names)}")
            if optional is None:
                return file.read(list(filter(_is_entry_column, names)))
            return file.read([name for name in names if name in required + optional])
    except pa.ArrowInvalid as error:
        raise UnderstudyError(f"{path} is not a whole parquet file: {error}") from None


def _is_entry_column(name: str) -> bool:
    return not name.startswith("stats/") or name.startswith(f"stats/{CAMERA_PREFIX}")


def _read_entries(root: Path, info: Info) -> list[EpisodeEntry]:
    rows: list[Any]
    if info.codebase_version == "v3.0":
        source = root / "meta/episodes"
        rows = [row for path in source.glob("*/[!.]*.parquet") for row in _read_table(path).to_pylist()]
    else:
        source = root / "meta/episodes.jsonl"
        rows = [parse_json(line, source) for line in source.read_bytes().splitlines() if line.strip()]
    entries = {entry.episode_index: entry for entry in (validate_document(EpisodeEntry, row, source) for row in rows)}
    if not rows or len(entries) != len(rows) or info.total_episodes not in (None, len(rows)):
        raise UnderstudyError(
            f"{source} lists {len(entries)} episodes in {len(rows)} rows; {INFO} says {info.total_episodes}"
        )
    if (max_seconds := max(entry.length - 1 for entry in entries.values()) / info.fps) > MAX_SECONDS + 1:
        raise UnderstudyError(f"{source} lists an episode of {max_seconds:.0f} s, and the limit is {MAX_SECONDS}")
    return [entries[index] for index in sorted(entries)]
