"""Computes the readings of `depth_grid` sensors from the depth images that a dataset already has."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from episode_io.dataset import Dataset, Episode, Stream, VectorFeature
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.depth_grid import DepthGridSensor


def add_depth_grids(dataset: Dataset, robot: RobotConfig, sensor_names: Collection[str]) -> Dataset:
    """For every such sensor whose topic is the `depth` of one of the dataset's cameras."""
    streams = {
        robot.cameras[name].depth: stream
        for stream in dataset.streams
        if stream.is_depth and (name := robot.find_camera(stream.camera))
    }
    episodes = dataset.episodes
    for name, sensor in robot.create_sensors().items():
        stream = streams.get(robot.sensors[name].topic)
        if name in sensor_names and stream and isinstance(sensor, DepthGridSensor):
            episodes = [_add_grid(episode, stream, sensor) for episode in episodes]
    return replace(dataset, episodes=episodes)


def _add_grid(episode: Episode, stream: Stream, sensor: DepthGridSensor) -> Episode:
    spec = sensor.get_feature_spec()
    grids = list(map(sensor.compute_grid, episode.frame_readers[stream].read(0, len(episode), 1)))
    feature = VectorFeature(list(spec.names), np.array(grids, np.float32))
    return replace(episode, extra_features={**episode.extra_features, spec.key: feature})
