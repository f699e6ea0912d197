"""Creates the contents of a LeRobot v3.0 dataset's meta/info.json and meta/tasks.parquet."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from episode_io.dataset import Dataset, Stream
from episode_io.formats.lerobot.layout import DATA_PATH, FILES_PER_CHUNK, VIDEO_PATH
from episode_io.media.video import read_video_format

_IMAGE_AXES = ["height", "width", "channels"]


def describe_image_feature(stream: Stream, shape: tuple[int, ...], fps: float, video_path: Path) -> dict[str, Any]:
    """`video_path` is any video of `stream`. Depth is not stored as video."""
    shape = (*shape, 1)[:3]
    details: dict[str, Any] = {"depth_unit": "mm"}
    if not stream.is_depth:
        video_format = read_video_format(video_path)
        video: dict[str, Any] = dict(zip(_IMAGE_AXES, shape, strict=True))
        video |= {"fps": _format_fps(fps), "codec": video_format.codec, "pix_fmt": video_format.pixel_format}
        details = {f"video.{key}": value for key, value in video.items()} | {"has_audio": False}
    return {
        "dtype": "image" if stream.is_depth else "video",
        "shape": shape,
        "names": _IMAGE_AXES,
        "info": details | {"is_depth_map": stream.is_depth},
    }


def create_info(dataset: Dataset, task_count: int, features: dict[str, Any]) -> dict[str, Any]:
    return {
        "codebase_version": "v3.0",
        "robot_type": dataset.robot.name if dataset.robot else None,
        "total_episodes": len(dataset.episodes),
        "total_frames": sum(map(len, dataset.episodes)),
        "total_tasks": task_count,
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 500,
        "fps": _format_fps(dataset.fps),
        "splits": {"train": f"0:{len(dataset.episodes)}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": features,
    }


def create_task_table(tasks: list[str]) -> pa.Table:
    """LeRobot reads this with pandas, and expects the task's text as the index."""
    columns = [
        {"name": "task_index", "field_name": "task_index", "pandas_type": "int64", "numpy_type": "int64"},
        {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object"},
    ]
    pandas = {"index_columns": ["task"], "columns": [column | {"metadata": None} for column in columns]}
    return pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata={"pandas": json.dumps(pandas)})


def _format_fps(fps: float) -> float:
    return int(fps) if fps == int(fps) else fps
