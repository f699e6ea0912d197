"""Describes a bag for `understudy inspect`."""

import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.bag_files import BagFiles, find_bags
from bag_to_episodes.bags.message_types import JOINT_STATE
from bag_to_episodes.conversion.sources import create_bag_source
from bag_to_episodes.inspection.draft_groups import PLACEHOLDER_TOPIC, is_command
from bag_to_episodes.inspection.statistics import TopicStatistics, collect_topic_statistics
from bag_to_episodes.inspection.suggest import infer_robot_config
from episode_io.quality.command_checks import MIN_JOINT_RANGE
from episode_io.quality.summary import check_quality
from policy_core.cli.inspection import InspectionRequest
from policy_core.errors import UnderstudyError
from policy_core.files.documents import validate_document
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import SECOND, compute_max_gap

_MAX_SKEW = 0.1 * SECOND
_RECORD_FIX = "record again: ros2 launch policies record.launch.py robot:=ROBOT.yaml"


def describe_bags(request: InspectionRequest) -> dict[str, Any] | None:
    bags = find_bags(request.path)
    if [files.path for files in bags] == [request.path]:
        return _describe_bag(bags[0], request)
    descriptions: dict[str, Any] = {}
    for files in bags:
        try:
            description = _describe_bag(files, request)
        except UnderstudyError as error:
            description = {"problems": [str(error)], "fixes": [_RECORD_FIX]}
        descriptions[str(files.path.relative_to(request.path))] = description
    return {"bags": descriptions} if descriptions else None


def _describe_bag(files: BagFiles, request: InspectionRequest) -> dict[str, Any]:
    with Bag(files) as bag:
        topics = collect_topic_statistics(bag)
        all_times = [topic.receive_times for topic in topics.values() if topic.receive_times]
        time_bounds = [bound for times in all_times for bound in (min(times), max(times))]
        state_delay = next((topic.delay for topic in topics.values() if topic.message_type == JOINT_STATE), None)
        topic_results = {name: _describe_topic(name, topic, state_delay) for name, topic in topics.items()}
        description: dict[str, Any] = {
            "files": len(files.files),
            "seconds": float(np.ptp(time_bounds or [0]) / SECOND),
            "messages": sum(map(len, all_times)),
            "topics": {name: row for name, (row, _) in topic_results.items()},
        }
        command = f"understudy convert {shlex.quote(str(files.path))} --robot ROBOT.yaml --out DATASET"
        warnings = files.warnings + bag.read_errors + [text for _, texts in topic_results.values() for text in texts]
        fixes = dict.fromkeys(warnings, f"{command} converts what is usable")
        if not all_times:
            fixes["the bag holds no messages"] = _RECORD_FIX
        try:
            source = create_bag_source(bag, files, request.robot or _infer_robot(topics))
            episodes = source.dataset.episodes
            description["episode_frames"] = list(map(len, episodes))
            fixes |= dict.fromkeys(source.errors, f"make that correction, then run: {command}")
            if episodes:
                metrics, problems = check_quality(source.dataset, source.read_frames(episodes), request)
                description |= metrics
                # `source.errors` has the findings about commands, with the keys of the robot file.
                for problem in (problem for problem in problems if problem.category not in ("mismatch", "wrap")):
                    fixes[problem.text] = problem.format_fix(Path("DATASET"), f"{command} && ")
            warnings = [re.sub(rf" on {PLACEHOLDER_TOPIC}\S*:", ":", text) for text in source.warnings]
            fixes |= dict.fromkeys(warnings, f"{command} converts what is usable")
        except UnderstudyError as error:
            fixes[str(error)] = f"make that correction in the recording or in the robot file, then run: {command}"
            fixes |= dict.fromkeys(_find_idle_topics(topics), _RECORD_FIX)
    return description | {"problems": list(fixes), "fixes": list(fixes.values())}


def _find_idle_topics(topics: dict[str, TopicStatistics]) -> list[str]:
    return [
        f"{name}: the robot is idle, and its joints never move"
        for name, topic in topics.items()
        if topic.message_type == JOINT_STATE and topic.tables and not is_command(name, topic)
        and all(np.ptp(table.positions, axis=0).max() <= MIN_JOINT_RANGE for table in topic.tables)
    ]  # fmt: skip


def _infer_robot(topics: dict[str, TopicStatistics]) -> RobotConfig:
    robot = validate_document(RobotConfig, infer_robot_config(topics, []), "the robot that the bag suggests")
    if any(camera.topic.startswith(PLACEHOLDER_TOPIC) for camera in robot.cameras.values()):
        raise UnderstudyError("it has no usable color or mono camera")
    return robot


def _describe_topic(name: str, topic: TopicStatistics, state_delay: float | None) -> tuple[dict[str, Any], list[str]]:
    """The topic's JSON, and its warnings. `state_delay` is the joint states' `delay`."""
    row: dict[str, Any] = {"type": topic.message_type, "messages": len(topic.receive_times)}
    if topic.image_format:
        row["picture"] = topic.image_format
    intervals = topic.intervals
    warnings = [f"{len(topic.errors)} messages cannot be read: {topic.errors[0]}"] if topic.errors else []
    if len(intervals):
        row |= {"hz": round(topic.rate, 1), "longest_gap_ms": round(float(intervals.max()) / 1e6, 1)}
    if len(intervals) and topic.stamps:  # other topics need not be periodic
        steps = intervals / np.median(intervals)
        row["dropped"] = int((np.rint(steps[steps > 1.75]) - 1).sum())
        if intervals.max() > compute_max_gap(float(np.median(intervals))):
            warnings.append(f"a gap of {intervals.max() / SECOND:.2f} s")
        if topic.image_format and row["dropped"] > 0.01 * len(intervals):
            warnings.append(f"about {row['dropped']} frames were dropped")
    if state_delay is not None and topic.delay is not None:
        skew = topic.delay - state_delay
        row["skew_ms"] = round(skew / 1e6, 1)
        if abs(skew) > _MAX_SKEW:
            warnings.append(
                f"a skew of {skew / SECOND:+.2f} s from the joint states: it arrives late, or its clock is off"
            )
    return row, [f"{name}: {text}" for text in warnings]
