"""Samples a bag's extra features: joint velocity and effort, sensors, and operator interventions."""

import numpy as np

from bag_to_episodes.alignment.index import BagIndex
from bag_to_episodes.alignment.time_series import TimeSeries
from episode_io.dataset import INTERVENTION, VectorFeature
from policy_core.robot.topics import is_operator_source
from policy_core.sensors.interface import compute_tare, find_latest_indices
from policy_core.stamps import to_nanoseconds


def sample_features(index: BagIndex, stamps: np.ndarray, start_stamps: np.ndarray) -> dict[str, VectorFeature]:
    """By feature key, with one row for every one of `stamps`. `start_stamps` are the episodes', increasing."""
    robot = index.topics.robot
    features = {}
    for key, series_by_group in index.joint_features.items():
        columns = {
            joint: series_by_group[name].sample_column(column, stamps, gap_value=np.nan)
            for name, group in robot.groups.items()
            for column, joint in enumerate(group.joints)
        }
        if columns := {joint: values for joint, values in columns.items() if not np.isnan(values).all()}:
            features[key] = VectorFeature(list(columns), np.column_stack(list(columns.values())))
    for name, sensor in robot.create_sensors().items():
        spec = sensor.get_feature_spec()
        series = index.sensors[name]
        values = series.values[_find_latest_rows(series, stamps)].astype(np.float32)
        rows = series.find_rows(0)
        series_stamps, readings = series.stamps[rows], series.values[rows]
        tares = np.array([compute_tare(sensor, series_stamps, readings, start) for start in start_stamps.tolist()])
        values -= tares.reshape(len(tares), -1)[find_latest_indices(start_stamps, stamps)]
        features[spec.key] = VectorFeature(list(spec.names), values)
    if (is_intervention := np.array(list(map(is_operator_source, sample_command_sources(index, stamps))))).any():
        features[INTERVENTION] = VectorFeature([INTERVENTION], is_intervention[:, None])
    return features


def compute_sensor_coverage(series: TimeSeries, stamps: np.ndarray, timeout: float, tolerance: int) -> np.ndarray:
    """(len(stamps),) True where the reading is at most `timeout` seconds old, or `tolerance` nanoseconds early."""
    if not len(series.stamps):
        return np.zeros(len(stamps), bool)
    ages = stamps - series.stamps[_find_latest_rows(series, stamps)]
    return (ages >= -tolerance) & (ages <= to_nanoseconds(timeout))


def _find_latest_rows(series: TimeSeries, stamps: np.ndarray) -> np.ndarray:
    rows = series.find_rows(0)
    return rows[find_latest_indices(series.stamps[rows], stamps)]


def sample_command_sources(index: BagIndex, stamps: np.ndarray) -> np.ndarray:
    """(len(stamps),) the name of the source that drove the robot, or an empty one."""
    events = sorted(index.command_sources, key=lambda event: event[0])
    names = np.array(["", *(name for _, name in events)])
    return names[np.searchsorted(np.array([stamp for stamp, _ in events], np.int64), stamps, side="right")]
