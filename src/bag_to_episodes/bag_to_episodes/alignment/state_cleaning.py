"""Makes a bag's joint states continuous: drops outliers, and unwraps continuous joints."""

from typing import NamedTuple

import numpy as np

from bag_to_episodes.alignment.continuity import MAX_PLAUSIBLE_VELOCITY, find_discontinuities
from bag_to_episodes.alignment.index import BagIndex
from episode_io.quality.wraps import find_wraps
from policy_core.errors import prefix_errors
from policy_core.robot.angles import get_periods
from policy_core.robot.schema import JointGroupConfig, RobotConfig

_MAX_RADIAN_RANGE = 50
"""A joint with a wider range is in another unit, in which a step of 6.28 is no wrap."""


class CleanedStates(NamedTuple):
    warnings: list[str]
    jump_stamps: np.ndarray
    """Sorted. No episode may span one."""
    wrap_stamps: dict[str, np.ndarray]
    """By joint, for those that wrap and are not declared continuous."""


def clean_states(index: BagIndex, robot: RobotConfig) -> CleanedStates:
    """Changes the state series of `index` in place."""
    warnings = []
    jump_stamps = [np.empty(0, np.int64)]
    for topic in dict.fromkeys(index.topics.states.values()):
        names = [name for name, state_topic in index.topics.states.items() if state_topic == topic]
        groups = [robot.groups[name] for name in names]
        stamps = index.states[names[0]].stamps
        positions = np.hstack([index.states[name].values for name in names])
        max_velocities = np.concatenate([_get_max_velocities(group) for group in groups])
        turns = np.array([2 * np.pi / group.state.scale for group in groups for _ in group.joints])
        is_outlier = np.zeros(len(stamps), bool)
        # Messages that give different joints are different streams.
        is_present = ~np.isnan(positions)
        masks = is_present[:1] if (is_present == is_present[:1]).all() else np.unique(is_present, axis=0)
        for mask in masks[masks.any(axis=1)]:
            rows = np.flatnonzero((is_present == mask).all(axis=1))
            rows = rows[np.argsort(stamps[rows], kind="stable")]
            with prefix_errors(topic):
                discontinuities = find_discontinuities(
                    stamps[rows], positions[rows][:, mask], max_velocities[mask], turns[mask]
                )
            is_outlier[rows[discontinuities.outliers]] = True
            jump_stamps.append(discontinuities.jump_stamps)
        if is_outlier.any():
            warnings.append(f"{topic}: dropped {is_outlier.sum()} messages whose positions are zeros or outliers")
            for name in names:
                index.states[name].values[is_outlier] = np.nan
    wrap_stamps = {}
    for name, group in robot.groups.items():
        series = index.states[name]
        for column, (joint, period) in enumerate(zip(group.joints, get_periods(group), strict=True)):
            rows = series.find_rows(column)
            values = series.values[rows, column]
            if period:
                series.values[rows, column] = np.unwrap(values, period=period)
            elif not group.gripper_mask[column] and np.ptp(group.joints[joint].position) < _MAX_RADIAN_RANGE:
                wrap_stamps[joint] = series.stamps[rows][find_wraps(values, 2 * np.pi / group.state.scale)]
    return CleanedStates(warnings, np.sort(np.concatenate(jump_stamps)), wrap_stamps)


def _get_max_velocities(group: JointGroupConfig) -> np.ndarray:
    """A range of over two turns is taken as a sign of a smaller unit, such as servo ticks."""
    unit_sizes = np.maximum(np.ptp(group.get_limits("position"), axis=1) / (4 * np.pi), 1)
    return np.maximum(MAX_PLAUSIBLE_VELOCITY * unit_sizes, 3 * group.get_limits("velocity"))
