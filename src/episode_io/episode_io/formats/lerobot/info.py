"""LeRobot's meta/info.json: the role of every feature, and the paths of the files."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from episode_io.dataset import Stream
from episode_io.formats.lerobot.layout import ACTION, CAMERA_PREFIX, INFO, STATE
from episode_io.media.readers import resolve_dataset_path
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.sensors.depth import to_millimeters

_DEFAULT_KEYS = {
    "state": (STATE, "state", "observation.qpos", "observation.joint_position", "observation.joint_positions"),
    "action": (ACTION, "actions"),
}


class _DepthVideo(BaseModel, allow_inf_nan=False):
    min_depth: float = Field(alias="video.depth_min")
    max_depth: float = Field(alias="video.depth_max")
    shift: float = Field(alias="video.shift")
    use_log: bool = Field(alias="video.use_log")


class Feature(BaseModel):
    dtype: str
    shape: list[int] = Field(min_length=1)
    names: list[str] | list[list[str]] | dict[str, list[str] | dict[str, int]] | dict[str, int] | None = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1 and bool(re.fullmatch(r"bool|(float|u?int)\d+", self.dtype))

    @property
    def is_depth(self) -> bool:
        return any(value for key, value in self._details.items() if key.endswith("is_depth_map"))

    @property
    def depth_unit(self) -> float | None:
        return (1.0 if self._details.get("depth_unit") == "mm" else 1000.0) if self.is_depth else None

    @property
    def _details(self) -> dict[str, Any]:
        return (self.video_info or {}) | (self.info or {})

    def compute_depth_levels(self) -> np.ndarray | None:
        """(4096,) the millimeters of a depth video's 12-bit levels, if its metadata defines them."""
        try:
            video = _DepthVideo.model_validate(self._details)
        except ValueError:
            return None
        if not video.use_log:
            return to_millimeters(np.linspace(video.min_depth, video.max_depth, 4096)[None])[0]
        if min(video.min_depth, video.max_depth) + video.shift <= 0:
            return None
        return to_millimeters(
            np.geomspace(video.min_depth + video.shift, video.max_depth + video.shift, 4096)[None] - video.shift
        )[0]

    def get_column_names(self, default_prefix: str) -> list[str]:
        names = _flatten_names(self.names or [])
        return (
            names
            if len(set(names)) == len(names) == self.shape[0]
            else [f"{default_prefix}_{i}" for i in range(self.shape[0])]
        )


def _flatten_names(names: Any) -> list[str]:
    """From a list, a map from every name to its column's index, or either nested."""
    if isinstance(names, str):
        return [names]
    if isinstance(names, dict) and all(isinstance(index, int) for index in names.values()):
        return sorted(names, key=names.__getitem__)
    return [name for part in (names.values() if isinstance(names, dict) else names) for name in _flatten_names(part)]


class EpisodeEntry(BaseModel, extra="allow"):
    """An episode's row in the metadata."""

    episode_index: int
    length: int = Field(gt=0)
    tasks: list[str] | None = None


class Info(BaseModel):
    codebase_version: Literal["v2.0", "v2.1", "v3.0"]
    fps: float = Field(ge=0.1, le=1000, allow_inf_nan=False)
    total_episodes: int | None = None
    chunks_size: int = Field(1000, gt=0)
    data_path: str
    video_path: str | None = None
    features: dict[str, Feature]

    def find_keys(self, role: str, requested_keys: str | None) -> list[str]:
        """The features that make up the state or the action: one, or parts such as action.arm and action.hand."""
        vector_keys = [
            key for key, feature in self.features.items() if feature.is_vector and feature.shape[0] <= 10_000
        ]
        candidates = [
            [name] if name in vector_keys else [key for key in vector_keys if key.startswith(f"{name}.")]
            for name in _DEFAULT_KEYS[role]
        ]
        if requested_keys:
            candidates = [[key.strip() for key in requested_keys.split(",")]]
        for keys in candidates:
            if keys and set(keys) <= set(vector_keys):
                return keys
        raise UnderstudyError(
            f"no feature is named {requested_keys or _DEFAULT_KEYS[role][0]}. "
            f"Run `understudy convert --{role} NAME`, with one or more of: {', '.join(vector_keys)}"
        )

    def get_joint_names(self, keys: list[str]) -> list[str]:
        if len(keys) == 1:
            return self.features[keys[0]].get_column_names("joint")
        names = [name for key in keys for name in self.features[key].get_column_names(key.rpartition(".")[2])]
        return names if len(set(names)) == len(names) else [f"joint_{i}" for i in range(len(names))]

    def find_streams(self) -> dict[Stream, str]:
        """The feature key of every stream. Camera names are made safe as directory names."""
        streams: dict[Stream, str] = {}
        for key, feature in self.features.items():
            if feature.dtype not in ("video", "image"):
                if key.startswith(CAMERA_PREFIX) and len(feature.shape) > 1 and "depth" not in key:
                    raise UnderstudyError(f"{key} has the dtype '{feature.dtype}', not 'video' or 'image'")
            elif not (feature.dtype == "video" and feature.is_depth and feature.compute_depth_levels() is None):
                name = re.sub(r"[^\w.-]", "_", key.removeprefix(CAMERA_PREFIX).removeprefix("observation."))
                stream = Stream(name.removesuffix("_depth") if feature.is_depth else name, feature.is_depth)
                if streams.setdefault(stream, key) != key:
                    raise UnderstudyError(f"{streams[stream]} and {key} would both be camera {stream}")
        return streams

    def locate_file(self, root: Path, entry: EpisodeEntry, video_key: str | None = None) -> Path:
        """Fill a path template. It is untrusted, so `str.format` is not used, and the path must stay inside `root`."""
        template, prefix = (self.video_path or "", f"videos/{video_key}") if video_key else (self.data_path, "data")
        chunk = entry.episode_index // self.chunks_size
        fields = {
            "episode_index": entry.episode_index,
            "episode_chunk": chunk,
            "chunk_index": getattr(entry, f"{prefix}/chunk_index", chunk),
            "file_index": getattr(entry, f"{prefix}/file_index", None),
            "video_key": video_key,
        }

        def fill_field(field: re.Match[str]) -> str:
            value = fields.get(field[1])
            return field[0] if value is None else str(value).zfill(int(field[2] or 0))

        with prefix_errors(root / INFO):
            if not (path := re.sub(r"\{(\w+)(?::0(\d)d)?\}", fill_field, template)) or "{" in path:
                raise UnderstudyError(f"the template '{template}' does not give a path inside the dataset")
            return resolve_dataset_path(root, path)
