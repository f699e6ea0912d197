"""A dataset of demonstrations in memory, independent of its storage format."""

import hashlib
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, PositiveInt

from episode_io.media.masks import MaskPathGetter
from episode_io.media.readers import FrameReader
from policy_core.errors import UnderstudyError
from policy_core.features import DataSchema, FeatureSpec
from policy_core.files.documents import StrictModel
from policy_core.markers import Outcome
from policy_core.robot.schema import RobotConfig

VELOCITY = "observation.velocity"
EFFORT = "observation.effort"
INTERVENTION = "intervention"
"""The feature that is 1 for the frames in which an operator drove the robot, and otherwise 0."""
DEFAULT_TASK = "demonstration"


class Stream(NamedTuple):
    """A camera's uint8 RGB images, or its uint16 depth images in millimeters."""

    camera: str
    is_depth: bool = False

    def __str__(self) -> str:
        return f"{self.camera}_depth" if self.is_depth else self.camera


class VectorFeature(NamedTuple):
    names: list[str]
    values: np.ndarray
    """(frames, len(names)). NaN marks a value that was not recorded."""


class Origin(StrictModel):
    """The source from which `convert` read an episode. The aliases are the stored keys."""

    source: Annotated[str, Field(alias="source")]
    """The file name of the bag or dataset."""
    id: Annotated[str, Field(alias="id")]
    """A hash of the episode's content, so that a moved or renamed bag is not converted again."""
    is_simulated: Annotated[bool, Field(alias="simulated")] = False
    is_recovered: Annotated[bool, Field(alias="recovered")] = False
    """Whether the bag was truncated or corrupt."""
    bag_signature: Annotated[str, Field(alias="completes")] = ""
    """On a bag's last episode, a hash of its files' paths, sizes and times, so that it is skipped without a read."""
    state_checksum: Annotated[tuple[PositiveInt, int] | None, Field(alias="extent")] = None
    """The count and CRC of the bag's joint state messages, which identify a longer copy of the same recording."""
    is_rollout: Annotated[bool, Field(alias="rollout", exclude_if=operator.not_)] = False
    """Whether a policy drove the robot in any frame."""
    outcome: Annotated[Outcome | None, Field(alias="outcome", exclude_if=operator.not_)] = None


@dataclass(frozen=True)
class Episode:
    index: int
    fps: float
    state: np.ndarray
    """(frames, joints) measured positions, in the robot file's units if the dataset has one."""
    action: np.ndarray
    """(frames, joints) target positions, in the units of `state`."""
    frame_readers: Mapping[Stream, FrameReader] = field(default_factory=dict)
    extra_features: Mapping[str, VectorFeature] = field(default_factory=dict)
    """Sensor readings and other per-frame vectors, by LeRobot's feature key."""
    task: str = DEFAULT_TASK
    stamps: np.ndarray | None = None
    """(frames,) nanoseconds, if the format stores them."""
    is_commanded: bool = True
    """False if no command was recorded, and every action is the next state."""
    origin: Origin | None = None
    get_mask_path: MaskPathGetter | None = None
    is_correction: bool = False
    """Whether it is the part of a rollout that an operator drove. Such an episode is never stored."""

    @property
    def is_rollout(self) -> bool:
        """Whether a policy drove the robot. In a dataset from elsewhere, the feature `intervention` implies it."""
        return self.origin.is_rollout if self.origin else INTERVENTION in self.extra_features

    def __len__(self) -> int:
        return len(self.state)

    def read_frames(self, camera: str, stride: int = 1) -> Iterator[np.ndarray]:
        """Every `stride`-th image of `camera`, as uint8 (height, width, 3)."""
        return self.frame_readers[Stream(camera)].read(0, len(self), stride)

    def read_frame(self, camera: str, index: int) -> np.ndarray:
        return next(self.frame_readers[Stream(camera)].read(index, 1, 1))

    def read_all_frames(self, stride: int = 1) -> Iterator[tuple[Stream, np.ndarray]]:
        """The images of all streams, interleaved frame by frame."""
        iterators = [reader.read(0, len(self), stride) for reader in self.frame_readers.values()]
        for images in zip(*iterators, strict=True):
            yield from zip(self.frame_readers, images, strict=True)

    def get_image_size(self, camera: str) -> tuple[int, ...]:
        """Height and width, in pixels."""
        return self._image_sizes[camera]

    def has_masks(self, camera: str) -> bool:
        get_path = self.get_mask_path
        return get_path is not None and all(get_path(camera, index).is_file() for index in (0, len(self) - 1))

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the episode in any dataset and joint order, so that none is both trained and evaluated on."""
        return hashlib.sha256(np.sort(np.array([self.state, self.action], np.float32)).tobytes()).hexdigest()[:16]

    @cached_property
    def _image_sizes(self) -> dict[str, tuple[int, ...]]:
        cameras = [stream.camera for stream in self.frame_readers if not stream.is_depth]
        return {camera: self.read_frame(camera, 0).shape[:2] for camera in cameras}


@dataclass(frozen=True)
class Dataset:
    root: Path
    format_name: str
    """For display, such as `LeRobot v3.0`."""
    fps: float
    joint_names: list[str]
    streams: list[Stream]
    episodes: list[Episode]
    robot: RobotConfig | None = None
    """The robot file that `convert` received, if any."""
    unsupported_features: list[str] = field(default_factory=list)
    """The stored features that an `Episode` cannot represent."""
    dropped_ids: Sequence[str] = ()
    """The `Origin.id` of the episodes that `edit` dropped, which `convert` does not add again."""
    sensor_features: list[FeatureSpec] = field(default_factory=list)
    """The robot file's sensors, which policies take as inputs. Every episode has them in `extra_features`."""

    @property
    def cameras(self) -> list[str]:
        return [stream.camera for stream in self.streams if not stream.is_depth]

    @property
    def is_simulated(self) -> bool:
        return any(episode.origin and episode.origin.is_simulated for episode in self.episodes)

    @property
    def extra_feature_keys(self) -> list[str]:
        """The keys in any episode's `extra_features`."""
        return list(dict.fromkeys(key for episode in self.episodes for key in episode.extra_features))

    def get_schema(self, label: str = "the dataset") -> DataSchema:
        """`label` is the dataset's name in error messages."""
        robot_name = self.robot.name if self.robot else None
        return DataSchema(label, self.joint_names, self.cameras, self.fps, self.sensor_features, robot_name)

    def require_videos(self, cameras: list[str]) -> None:
        """Raise `UnderstudyError` if an image file of one of `cameras` is missing."""
        readers = [episode.frame_readers[Stream(camera)] for episode in self.episodes for camera in cameras]
        paths = {path for reader in readers for path in reader.files}
        if missing_paths := sorted(path for path in paths if not path.is_file()):
            raise UnderstudyError(
                f"{len(missing_paths)} of the dataset's videos are missing, such as {missing_paths[0]}. "
                "If a camera has none, `understudy edit --drop-camera` removes it"
            )


def compute_next_states(state: np.ndarray) -> np.ndarray:
    """(frames, joints) the actions of a demonstration without commands. The last state repeats."""
    return np.vstack([state[1:], state[-1:]])


def concatenate_states(episodes: Iterable[Episode], dtype: DTypeLike | None = None) -> np.ndarray:
    """(frames of all episodes, joints)"""
    return np.concatenate([episode.state for episode in episodes], dtype=dtype)


def concatenate_actions(episodes: Iterable[Episode], dtype: DTypeLike | None = None) -> np.ndarray:
    """(frames of all episodes, joints)"""
    return np.concatenate([episode.action for episode in episodes], dtype=dtype)
