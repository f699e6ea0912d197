"""Records a task's expert, alone or correcting a policy, as bags with every topic under /sim."""

import functools
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bag_to_episodes.bags.bag_writer import BagWriter
from episode_io.media.masks import get_bag_mask_path, write_mask
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output
from policy_core.robot.schema import SIM_NAMESPACE, RobotConfig, get_driver_topic
from policy_core.robot.topics import MARKER_TOPIC, OPERATOR_SOURCE, SOURCE_TOPIC
from policy_core.stamps import SECOND
from policy_models.adapter import RobotPolicyAdapter
from robot_sim.rollout.episode import run_episode
from robot_sim.rollout.workers import map_seeds
from robot_sim.tasks.interface import EpisodeLog, RolloutOptions, create_task, require_expert

_get_sim_topic = functools.partial(get_driver_topic, namespace=SIM_NAMESPACE)
_worker_policies: dict[Path, RobotPolicyAdapter] = {}
"""A worker process loads its policy once."""


def record_demonstrations(
    robot: RobotConfig,
    output_directory: Path,
    episode_count: int,
    first_seed: int,
    writes_masks: bool = True,
    task_name: str | None = None,
    policy_directory: Path | None = None,
) -> dict[str, Any]:
    """Write one bag per seed. A failed demonstration is marked `discard`, as an operator would mark it.

    With `policy_directory`, that policy drives, the expert corrects it, and the marker is the outcome.
    """
    create_task(robot, task_name)  # rejects an unsupported robot before any worker starts
    with stage_output(output_directory) as staging_directory:
        staging_directory.mkdir()
        record_episode = functools.partial(
            _record_episode, robot, task_name, policy_directory, staging_directory, writes_masks
        )
        with map_seeds(record_episode, range(first_seed, first_seed + episode_count)) as pending_outcomes:
            outcomes = list(track_progress(pending_outcomes, episode_count, "Recording demonstrations"))
        success_count = sum(outcome.is_success for outcome in outcomes)
        if not success_count:
            raise UnderstudyError(f"The expert failed every episode. Are {robot.name}'s limits too low for it?")
    result = {"bags": str(output_directory), "episodes": episode_count, "successes": success_count}
    if policy_directory:
        result["corrected_episodes"] = sum(outcome.operator_seconds > 0 for outcome in outcomes)
        result["operator_seconds"] = sum(outcome.operator_seconds for outcome in outcomes)
    return result


class _Outcome(NamedTuple):
    is_success: bool
    operator_seconds: float


def _record_episode(
    robot: RobotConfig,
    task_name: str | None,
    policy_directory: Path | None,
    directory: Path,
    writes_masks: bool,
    seed: int,
) -> _Outcome:
    task = create_task(robot, task_name)
    path = directory / f"seed_{seed:04d}"
    if policy_directory and policy_directory not in _worker_policies:
        _worker_policies[policy_directory] = RobotPolicyAdapter(policy_directory, robot, is_simulated=True)
    policy = _worker_policies[policy_directory] if policy_directory else None
    options = RolloutOptions(has_operator=True) if policy else RolloutOptions(latency=0, uses_images=False)
    with closing(task.create_env(robot, options)) as env, BagWriter(path, compress=True) as bag:
        result = run_episode(env, robot, policy or require_expert(task, env), seed)
        if policy and not result.log.sources:
            raise UnderstudyError("The task's expert cannot correct a policy")
        if robot.sensors and not result.log.create_sensor_messages:
            raise UnderstudyError(f"The task does not simulate the robot file's sensors: {', '.join(robot.sensors)}")
        stamps = result.log.stamps
        if (max_interval := np.diff(stamps).max(initial=0) / SECOND) > 1.5 / robot.fps:
            raise UnderstudyError(
                f"The task's steps last up to {max_interval:g} s; expected one frame at {robot.fps} fps"
            )
        bag.write_marker(_get_sim_topic(MARKER_TOPIC), "start", int(stamps[0]))
        _write_log(bag, robot, result.log, path if writes_masks else None)
        success_marker, failure_marker = ("success", "failure") if policy else ("stop", "discard")
        marker = success_marker if result.is_success else failure_marker
        bag.write_marker(_get_sim_topic(MARKER_TOPIC), marker, int(stamps[-1]))
    operator_seconds = result.log.sources.count(OPERATOR_SOURCE) * np.diff(stamps).mean() / SECOND
    return _Outcome(result.is_success, float(operator_seconds))


def _write_log(bag: BagWriter, robot: RobotConfig, log: EpisodeLog, mask_bag_path: Path | None) -> None:
    """Camera frames are at `robot.fps`, and may fall between the log's samples."""
    start_stamp = int(log.stamps[0])
    first_camera = next(iter(robot.cameras))
    frame_index = 0
    samples = zip(log.stamps.tolist(), log.positions, log.commands, strict=True)
    for index, (stamp, positions, commands) in enumerate(samples):
        if log.sources and (not index or log.sources[index] != log.sources[index - 1]):
            bag.write_marker(_get_sim_topic(SOURCE_TOPIC), log.sources[index], stamp)
        while (frame_stamp := start_stamp + frame_index * SECOND // robot.fps) <= stamp:
            for name, image in log.render_images(frame_stamp).items():
                topic = robot.cameras[name].topic.removesuffix("/compressed") + "/compressed"
                bag.write_image(_get_sim_topic(topic), frame_stamp, image)
            for name, message in log.create_sensor_messages(frame_stamp).items() if log.create_sensor_messages else []:
                bag.write_message(_get_sim_topic(robot.sensors[name].topic), message, frame_stamp)
            if mask_bag_path and log.render_mask:
                mask_path = get_bag_mask_path(mask_bag_path, first_camera, frame_index)
                write_mask(mask_path, log.render_mask(frame_stamp, first_camera))
            frame_index += 1
        for name, group in robot.groups.items():
            driver_positions = positions[robot.columns[name]] / group.state.factor
            bag.write_joint_state(_get_sim_topic(group.state.topic), stamp, list(group.joints), driver_positions)
            if setpoints := commands.get(name):
                # The next command replaces this one long before its braking points.
                head = replace(setpoints, times=setpoints.times[:2], positions=setpoints.positions[:2], velocities=None)
                bag.write_command(_get_sim_topic(group.command.recorded_topic), group.command, head)
