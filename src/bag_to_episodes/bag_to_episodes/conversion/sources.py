"""The episodes of a bag or of a dataset, for `convert` and `inspect`."""

import functools
import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bag_to_episodes.alignment.alignment import Alignment
from bag_to_episodes.alignment.frames import BagFrameDecoder, MessageIndices
from bag_to_episodes.alignment.index import index_bag
from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.bag_files import BagFiles
from bag_to_episodes.conversion.depth_grids import add_depth_grids
from episode_io.dataset import Dataset, Episode, Origin, Stream
from episode_io.editing.operations import drop_features, require_same_units, require_within_limits, select_streams
from episode_io.formats.iris.layout import FORMAT_LABEL as IRIS_LABEL
from episode_io.formats.writer import FrameIterator
from episode_io.media.masks import get_bag_mask_path
from episode_io.quality.motion_checks import find_command_mismatches
from episode_io.quality.wraps import find_wrap_periods, unwrap_joints
from policy_core.errors import UnderstudyError
from policy_core.features import DataSchema, FeatureSpec, find_mismatches
from policy_core.robot.angles import get_periods
from policy_core.robot.schema import RobotConfig


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    """Every episode has an origin."""
    read_frames: Callable[[list[Episode]], Iterator[FrameIterator]]
    """Takes some of the dataset's episodes, in order, and yields the images of every one."""
    warnings: list[str]
    """Reading the images may add to them."""
    errors: list[str] = field(default_factory=list)
    """Why a dataset of these episodes would be wrong."""
    supersedes: Callable[[Origin], bool] = lambda _: False
    """Whether an episode came from this recording while it was incomplete."""


def is_excluded(item: Stream | str, excluded_names: Collection[str]) -> bool:
    """The name `depth` excludes every depth stream, and a feature's name may omit `observation.`."""
    is_excluded_depth = isinstance(item, Stream) and item.is_depth and "depth" in excluded_names
    return is_excluded_depth or str(item) in excluded_names or str(item).removeprefix("observation.") in excluded_names


def _drop_excluded_features(dataset: Dataset, excluded_names: Collection[str]) -> Dataset:
    return drop_features(dataset, [key for key in dataset.extra_feature_keys if is_excluded(key, excluded_names)])


def _select_sensors(robot: RobotConfig, excluded_names: Collection[str]) -> dict[str, FeatureSpec]:
    specs = {name: sensor.get_feature_spec() for name, sensor in robot.create_sensors().items()}
    return {name: spec for name, spec in specs.items() if not is_excluded(spec.key, excluded_names)}


@contextmanager
def open_bag_source(files: BagFiles, robot: RobotConfig, excluded_names: Collection[str] = ()) -> Iterator[Source]:
    with Bag(files) as bag:
        yield create_bag_source(bag, files, robot, excluded_names)


def create_bag_source(bag: Bag, files: BagFiles, robot: RobotConfig, excluded_names: Collection[str] = ()) -> Source:
    streams = list(map(Stream, robot.cameras))
    streams += [Stream(name, is_depth=True) for name, camera in robot.cameras.items() if camera.depth]
    streams = [stream for stream in streams if not is_excluded(stream, excluded_names)]
    if not streams:
        raise UnderstudyError("--leave-out leaves no camera")
    specs = _select_sensors(robot, excluded_names)
    try:
        index = index_bag(
            bag, robot.model_copy(update={"sensors": {name: robot.sensors[name] for name in specs}}), streams
        )
        alignment = Alignment(index)
        segments = alignment.create_segments()
    except UnderstudyError as error:
        raise UnderstudyError("; ".join([*bag.read_errors, str(error)])) from None
    # The closures below use only these, so the index's time series are freed before any image is encoded.
    topics = index.topics
    checksums = index.checksums
    warnings = files.warnings + bag.read_errors + alignment.warnings
    has_masks = (files.path / "masks").is_dir()
    episodes: list[Episode] = []
    for segment in segments:
        origin = Origin(
            source=files.path.name,
            id=_compute_episode_id(segment.episode, segment.checksums),
            is_simulated=topics.is_simulated,
            is_recovered=bool(bag.read_errors),
            bag_signature=files.signature if segment is segments[-1] else "",
            state_checksum=(len(checksums), checksums[-1]),
            is_rollout=segment.is_rollout,
            outcome=segment.outcome,
        )
        get_mask_path = functools.partial(_get_mask_path, files.path, segment.message_indices) if has_masks else None
        episodes.append(replace(segment.episode, index=len(episodes), origin=origin, get_mask_path=get_mask_path))

    def read_frames(selected_episodes: list[Episode]) -> Iterator[FrameIterator]:
        decoder = BagFrameDecoder(bag, topics.cameras, warnings)
        requests = [segments[episode.index].message_indices for episode in selected_episodes]
        return (decoder.decode_frames(request, requests[i + 1 : i + 2]) for i, request in enumerate(requests))

    def is_superseded(origin: Origin) -> bool:
        if not origin.state_checksum or not (origin.is_recovered or origin.source == files.path.name):
            return False
        count, checksum = origin.state_checksum
        is_repaired = count == len(checksums) and origin.is_recovered and not bag.read_errors
        return (count < len(checksums) or is_repaired) and checksums[count - 1] == checksum

    dataset = Dataset(
        files.path, "bag", robot.fps, robot.joint_names, streams, episodes, robot, sensor_features=list(specs.values())
    )
    dataset = _drop_excluded_features(dataset, excluded_names)
    return Source(dataset, read_frames, warnings, alignment.errors + alignment.missing_goals, is_superseded)


def create_dataset_source(dataset: Dataset, robot: RobotConfig | None, excluded_names: Collection[str]) -> Source:
    """With `robot`, the cameras get its names, and its sensors must be among the dataset's features."""
    if unsupported_keys := [key for key in dataset.unsupported_features if not is_excluded(key, excluded_names)]:
        flags = " ".join(f"--leave-out {key}" for key in unsupported_keys)
        raise UnderstudyError(
            f"no output format can hold its {', '.join(unsupported_keys)}. To omit that, pass {flags}"
        )
    names = {stream.camera: (robot and robot.find_camera(stream.camera)) or stream.camera for stream in dataset.streams}
    if robot:
        if dataset.cameras and not any(map(robot.find_camera, dataset.cameras)) and dataset.format_name == IRIS_LABEL:
            names[dataset.cameras[0]] = next(iter(robot.cameras))  # rgb/ has no camera name
        if errors := find_mismatches(DataSchema("it", dataset.joint_names, [], dataset.fps), robot.get_schema()):
            raise UnderstudyError(f"it is not {robot.name}'s: {'; '.join(errors)}")
    streams = {
        stream: stream._replace(camera=names[stream.camera])
        for stream in dataset.streams
        if not is_excluded(stream, excluded_names)
    }
    dataset.require_videos([stream.camera for stream in streams if not stream.is_depth])
    if robot:
        require_same_units(replace(dataset, episodes=[]), replace(dataset, robot=robot))
        specs = _select_sensors(robot, excluded_names)
        dataset = _add_sensor_features(add_depth_grids(dataset, robot, specs), specs.values())
    dataset = replace(select_streams(dataset, streams), robot=robot or dataset.robot)
    episodes = []
    for episode in dataset.episodes:
        first_images = (image for _, image in episode.read_all_frames(len(episode)))
        origin = episode.origin or Origin(
            source=dataset.root.resolve().name,
            id=_compute_episode_id(episode, *first_images),
            is_rollout=episode.is_rollout,
        )
        episodes.append(replace(episode, origin=origin))
    dataset, errors = _check_motion(_drop_excluded_features(replace(dataset, episodes=episodes), excluded_names))
    return Source(dataset, lambda selected_episodes: map(Episode.read_all_frames, selected_episodes), [], errors)


def _add_sensor_features(dataset: Dataset, specs: Collection[FeatureSpec]) -> Dataset:
    for spec in specs:
        features = [episode.extra_features.get(spec.key) for episode in dataset.episodes]
        if not all(
            feature and tuple(feature.names) == spec.names and np.isfinite(feature.values).all() for feature in features
        ):
            raise UnderstudyError(
                f"it lacks the sensor feature {spec.key} ({', '.join(spec.names)}). "
                f"To omit it, pass --leave-out {spec.key}"
            )
    return replace(dataset, sensor_features=list(dict.fromkeys([*dataset.sensor_features, *specs])))


def _check_motion(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """The dataset with its robot's continuous joints unwrapped, and the errors in its states and actions."""
    errors = []
    if robot := dataset.robot:
        periods = get_periods(*robot.groups.values())
        if periods.any():
            dataset = unwrap_joints(dataset, dict(zip(robot.joint_names, periods, strict=True)))
        require_within_limits(dataset, robot)
        if wrapped_joints := ", ".join(find_wrap_periods(dataset)):
            errors.append(f"the state of {wrapped_joints} wraps by one turn. Set `continuous: true` on that joint")
    # Other mismatches may be offsets, which `train --offsets` accepts.
    for index, category, reason in find_command_mismatches(dataset):
        if category in ("order", "unit"):
            joint = dataset.joint_names[index]
            errors.append(f"the action of {joint} {reason}. `understudy edit --next-state-action {joint}` replaces it")
    return dataset, errors


def _get_mask_path(bag_path: Path, message_indices: MessageIndices, camera: str, frame_index: int) -> Path:
    return get_bag_mask_path(bag_path, camera, message_indices[Stream(camera)][frame_index])


def _compute_episode_id(episode: Episode, *image_arrays: np.ndarray) -> str:
    """Independent of the joint order, and of the streams after the first. Datasets store it."""
    parts = [np.sort(episode.state, axis=1), *image_arrays[:1]]
    if episode.stamps is not None:
        parts.append(episode.stamps)
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()[:16]
