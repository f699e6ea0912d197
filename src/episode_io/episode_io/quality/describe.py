"""Describes a dataset for `understudy inspect`."""

from typing import Any

from episode_io.dataset import Dataset, Stream
from episode_io.editing.operations import select_streams
from episode_io.quality.problems import Problem
from episode_io.quality.summary import check_quality
from episode_io.read import is_dataset, read_dataset
from policy_core.cli.inspection import InspectionRequest
from policy_core.errors import UnderstudyError
from policy_core.features import find_mismatches

_ROBOT_ADVICE = "use this dataset's own robot file, or for a camera run `understudy edit --rename-camera OLD=NEW`"


def describe_dataset(request: InspectionRequest) -> dict[str, Any] | None:
    if not is_dataset(request.path):
        return None
    dataset = read_dataset(request.path)
    lengths = list(map(len, dataset.episodes))
    missing_videos = _find_missing_videos(dataset)
    streams = {stream: stream for stream in dataset.streams if stream not in missing_videos}
    frame_iterators = [episode.read_all_frames() for episode in select_streams(dataset, streams).episodes if streams]
    metrics, quality_problems = check_quality(dataset, frame_iterators, request)
    problems = [*missing_videos.values(), *quality_problems]
    if request.robot:
        errors = find_mismatches(dataset.get_schema("it"), request.robot.get_schema())
        problems += [Problem("robot", error, advice=_ROBOT_ADVICE) for error in errors]
    return {
        "layout": dataset.format_name,
        "robot": dataset.robot.name if dataset.robot else "unknown",
        "simulated": dataset.is_simulated or (False if dataset.robot else "unknown"),
        "episodes": len(lengths),
        "frames": sum(lengths),
        "episode_frames": {"shortest": min(lengths), "longest": max(lengths)},
        "fps": dataset.fps,
        "joints": dataset.joint_names,
        "cameras": dataset.cameras,
        "other_features": [*dataset.extra_feature_keys, *dataset.unsupported_features],
        **metrics,
        "problems": [problem.text for problem in problems],
        "fixes": [problem.format_fix(request.path) for problem in problems],
    }


def _find_missing_videos(dataset: Dataset) -> dict[Stream, Problem]:
    problems = {}
    for stream in map(Stream, dataset.cameras):
        try:
            dataset.require_videos([stream.camera])
        except UnderstudyError as error:
            indices = [
                episode.index for episode in dataset.episodes if not episode.frame_readers[stream].files[0].is_file()
            ]
            options = ["--drop-camera", stream.camera] if len(indices) == len(dataset.episodes) else []
            problems[stream] = Problem("unreadable", str(error), indices, options)
    return problems
