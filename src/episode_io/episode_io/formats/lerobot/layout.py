"""The paths and feature keys of the LeRobot format, and Understudy's additional metadata."""

from typing import Literal

from pydantic import Field

from episode_io.dataset import Origin
from policy_core.features import FeatureSpec
from policy_core.files.documents import StrictModel
from policy_core.robot.schema import RobotConfig

INFO = "meta/info.json"
PROVENANCE = "meta/understudy.json"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FILES_PER_CHUNK = 1000
STATE = "observation.state"
OTHER_STATE = "observation.other_state"
"""The values of a state that no action commands."""
ACTION = "action"
CAMERA_PREFIX = "observation.images."
INDEX_COLUMNS = "timestamp", "frame_index", "episode_index", "index", "task_index"


class Provenance(StrictModel):
    """The contents of `PROVENANCE`. The field names are the stored keys."""

    format_version: Literal[1] = 1
    robot: RobotConfig | None
    origins: list[Origin | None]
    """By episode."""
    dropped_ids: list[str] = Field(default_factory=list)
    sensor_features: list[FeatureSpec] = Field(default_factory=list)
