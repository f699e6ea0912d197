"""The paths and the metadata of the IRIS format. The models' field names are the stored keys."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from episode_io.dataset import DEFAULT_TASK, EFFORT, VELOCITY, Origin
from policy_core.files.documents import StrictModel
from policy_core.files.paths import list_children
from policy_core.robot.schema import RobotConfig

FORMAT_LABEL = "IRIS"
STATES = "robot/joint_states.csv"
COMMANDS = "robot/joint_commands.csv"
META = "meta.json"
POSITION_PREFIX = "pos_"
FEATURE_PREFIXES = {VELOCITY: "vel_", EFFORT: "eff_"}


class Provenance(StrictModel):
    """Every episode has one, so that its directory can be moved or deleted."""

    format_version: Literal[1] = 1
    fps: float = Field(gt=0)
    camera: str | None = Field(pattern=r"^[\w.-]+$")
    """The camera in rgb/ and depth/."""
    robot: RobotConfig | None
    origin: Origin | None


class EpisodeMetadata(BaseModel):
    num_frames: int | None = None
    t_start: float | None = None
    t_end: float | None = None
    task: object = DEFAULT_TASK
    understudy: Provenance | None = None


def find_episode_directories(root: Path) -> list[Path]:
    """`root` may itself be an episode."""
    if (root / STATES).is_file():
        return [root]
    children = list_children(root) if root.is_dir() else []
    return [
        path for path in children if (path / STATES).is_file() or ((path / "rgb").is_dir() and "_episode_" in path.name)
    ]
