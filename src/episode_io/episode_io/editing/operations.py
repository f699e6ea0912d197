"""Operations on a dataset in memory. None reads or changes an image."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from episode_io.dataset import Dataset, Episode, Stream, VectorFeature, compute_next_states, concatenate_states
from episode_io.media.masks import MaskPathGetter
from episode_io.quality.motion_checks import find_distant_values
from policy_core.errors import UnderstudyError
from policy_core.features import require_compatible
from policy_core.robot.schema import RobotConfig

_MAX_MAGNITUDE_RATIO = 15


def slice_episode(episode: Episode, rows: slice) -> Episode:
    if rows == slice(0, len(episode)):
        return episode
    return replace(
        episode,
        state=episode.state[rows],
        action=episode.action[rows] if episode.is_commanded else compute_next_states(episode.state[rows]),
        frame_readers={stream: reader.select_rows(rows) for stream, reader in episode.frame_readers.items()},
        extra_features={
            key: VectorFeature(names, values[rows]) for key, (names, values) in episode.extra_features.items()
        },
        stamps=None if episode.stamps is None else episode.stamps[rows],
        get_mask_path=episode.get_mask_path and functools.partial(_locate_mask, episode.get_mask_path, {}, rows.start),
    )


def select_streams(dataset: Dataset, streams: Mapping[Stream, Stream]) -> Dataset:
    """Select the keys of `streams`, and rename them to its values."""
    old_names = {new.camera: old.camera for old, new in streams.items()}
    episodes = [
        replace(
            episode,
            frame_readers={new: episode.frame_readers[old] for old, new in streams.items()},
            get_mask_path=episode.get_mask_path
            and functools.partial(_locate_mask, episode.get_mask_path, old_names, 0),
        )
        for episode in dataset.episodes
    ]
    return replace(dataset, streams=list(streams.values()), episodes=episodes)


def _locate_mask(
    get_mask_path: MaskPathGetter, old_names: Mapping[str, str], first_frame: int, camera: str, frame: int
) -> Path:
    return get_mask_path(old_names.get(camera, camera), first_frame + frame)


def reorder_joints(episode: Episode, joint_names: list[str], new_order: list[str]) -> Episode:
    order = [joint_names.index(name) for name in new_order]
    return replace(episode, state=episode.state[:, order], action=episode.action[:, order])


def use_next_states(dataset: Dataset, joint_names: Collection[str]) -> Dataset:
    """Replace the action of those joints by their next state."""
    if unknown := sorted(set(joint_names) - set(dataset.joint_names)):
        raise UnderstudyError(f"it has no joint {unknown[0]}. Its joints are {', '.join(dataset.joint_names)}")
    is_replaced = np.isin(dataset.joint_names, list(joint_names))
    episodes = [
        replace(episode, action=np.where(is_replaced, compute_next_states(episode.state), episode.action))
        for episode in dataset.episodes
    ]
    return replace(dataset, episodes=episodes)


def drop_features(dataset: Dataset, keys: Collection[str]) -> Dataset:
    """Remove the extra features and sensor features `keys`."""
    episodes = [
        replace(
            episode, extra_features={key: feature for key, feature in episode.extra_features.items() if key not in keys}
        )
        for episode in dataset.episodes
    ]
    return replace(
        dataset, episodes=episodes, sensor_features=[spec for spec in dataset.sensor_features if spec.key not in keys]
    )


def require_same_features(source: Dataset, target: Dataset) -> None:
    """Depth streams are compared as cameras."""
    source_schema = replace(source.get_schema("the source"), camera_names=list(map(str, source.streams)))
    target_schema = replace(target.get_schema("the dataset"), camera_names=list(map(str, target.streams)))
    require_compatible(source_schema, target_schema, is_exact=True)


def require_same_units(source: Dataset, target: Dataset) -> None:
    """Compares the drivers that both robot files name, and the magnitude of the states."""
    if source.robot and target.robot:
        new_factors, old_factors = (_list_factors(robot) for robot in (source.robot, target.robot))
        for (joint, topic), factor in new_factors.items():
            if old_factors.get((joint, topic), factor) != factor:
                raise UnderstudyError(
                    f"the unit or scale of {joint} on {topic} differs from that of the dataset's robot file. "
                    "Restore it, or convert every source again with --overwrite"
                )
    if source.episodes and target.episodes and source.format_name != "bag":
        new, old = (np.abs(concatenate_states(dataset.episodes)).max() for dataset in (source, target))
        if max(new, old) > max(_MAX_MAGNITUDE_RATIO * min(new, old), 4 * np.pi):
            raise UnderstudyError(f"its states reach {new:.4g} and the dataset's {old:.4g}, so their units differ")


def require_within_limits(dataset: Dataset, robot: RobotConfig) -> None:
    limits = robot.position_limits[[robot.joint_names.index(name) for name in dataset.joint_names]]
    states = concatenate_states(dataset.episodes)
    for row, index in np.argwhere(find_distant_values(states, limits))[:1]:
        raise UnderstudyError(
            f"the state of {dataset.joint_names[index]} reaches {states[row, index]:.4g}, far outside {robot.name}'s "
            f"limits, {limits[index].tolist()}. It is probably in another unit"
        )


def _list_factors(robot: RobotConfig) -> dict[tuple[str, str], float]:
    return {
        (joint, topic_config.topic): topic_config.factor
        for group in robot.groups.values()
        for driver in group.drivers
        for topic_config in (driver.state, driver.command)
        for joint in group.joints
    }
