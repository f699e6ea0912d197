"""Runs one episode of a policy in an environment."""

import time
from dataclasses import dataclass

import cv2
import numpy as np

from policy_core.chunk import Chunk, Observation, Policy
from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.images import decode_image_bytes, encode_png
from policy_core.sensors.interface import find_latest_indices
from robot_sim.tasks.interface import Environment, EpisodeLog


@dataclass(frozen=True)
class EpisodeResult:
    is_success: bool
    failure: str
    """The reason, if not `is_success`."""
    metrics: dict[str, float]
    log: EpisodeLog
    chunks: list[Chunk]
    latencies: np.ndarray
    """(chunks,) seconds of inference."""
    goal: np.ndarray | None
    stop_cause: str
    features: list[dict[str, np.ndarray]]
    """For every chunk, its observation's."""


def run_episode(env: Environment, robot: RobotConfig | None, policy: Policy, seed: int) -> EpisodeResult:
    """`robot` may be None if `env` supplies its own log."""
    observation, info = env.reset(seed=seed)
    goal = observation.goal
    policy.reset()
    observations = []
    chunks = []
    latencies = []
    has_ended = False
    while not has_ended:
        start_time = time.perf_counter()
        chunks.append(policy.predict(observation))
        latencies.append(time.perf_counter() - start_time)
        observations.append(observation)
        observation, _, is_terminated, is_truncated, info = env.step(chunks[-1])
        has_ended = is_terminated or is_truncated
    if not (log := info.get("log")):
        assert robot
        log = _create_log(robot, [*observations, observation], chunks)
    failure = info.get("failure", "ran out of time")
    metrics = info.get("metrics", {})
    is_success = bool(info["is_success"])
    stop_cause = info.get("stop_cause") or ("time_limit" if is_truncated else "success" if is_success else "terminated")
    features = [observation.features for observation in observations]
    return EpisodeResult(is_success, failure, metrics, log, chunks, np.array(latencies), goal, stop_cause, features)


def _create_log(robot: RobotConfig, observations: list[Observation], chunks: list[Chunk]) -> EpisodeLog:
    """A step's command is its chunk's first target, as in a dataset. The last observation has no chunk."""
    stamps = np.array([observation.stamp for observation in observations])
    if stamps[0] <= 0 or (np.diff(stamps) <= 0).any():
        raise UnderstudyError("The task's observation stamps must be positive and increasing")
    targets = np.array([chunk.positions[0] for chunk in chunks])
    commands = [
        {
            name: Setpoints.from_positions(
                list(group.joints), int(stamp), row[robot.columns[name]] / group.command.factor
            )
            for name, group in robot.groups.items()
        }
        for stamp, row in zip(stamps[:-1], targets, strict=True)
    ]
    # A report keeps the logs of many episodes, so the images are compressed.
    encoded_images = [
        {name: encode_png(image) for name, image in observation.images.items()} for observation in observations[:-1]
    ]

    def render_images(stamp: int) -> dict[str, np.ndarray]:
        images = encoded_images[int(find_latest_indices(stamps[:-1], stamp))]
        return {name: decode_image_bytes(data, cv2.IMREAD_COLOR_RGB) for name, data in images.items()}

    positions = np.array([observation.state for observation in observations[:-1]])
    return EpisodeLog(stamps[:-1], positions, targets, commands, render_images)
