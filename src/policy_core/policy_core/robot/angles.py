"""Angles that are reported modulo one turn."""

import numpy as np

from policy_core.robot.schema import JointGroupConfig, RobotConfig


def get_periods(*groups: JointGroupConfig) -> np.ndarray:
    """(joints,) one turn for a continuous joint, and 0 for any other."""
    periods = [(joint, 2 * np.pi / group.state.scale) for group in groups for joint in group.joints.values()]
    return np.array([period if joint.continuous else 0.0 for joint, period in periods])


def compute_centering_shift(robot: RobotConfig, positions: np.ndarray) -> np.ndarray:
    """(joints,) the whole turns that bring every continuous joint nearest to the middle of its position limits."""
    periods = get_periods(*robot.groups.values())
    return np.nan_to_num(shift_to_nearest_turn(positions, robot.position_limits.mean(axis=1), periods) - positions)


def unwrap_path(path: np.ndarray, start: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """`path`, (steps, joints), with every step on the turn nearest to the previous one, and the first to `start`."""
    previous = np.vstack([start, path[:-1]])
    return path + np.cumsum(np.nan_to_num(shift_to_nearest_turn(path, previous, periods) - path), axis=0)


def shift_to_nearest_turn(angles: np.ndarray, reference_angles: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Add whole `periods` to `angles` to bring them nearest to `reference_angles`.

    The last axis is the joint. A joint whose period is 0, or whose reference angle is NaN, is unchanged.
    """
    turn_counts = np.rint((reference_angles - angles) / np.where(periods > 0, periods, np.inf))
    return angles + np.nan_to_num(turn_counts) * periods
