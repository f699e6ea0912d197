"""One self-contained HTML page for `eval`, replay and `sim rollout`."""

import base64
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from policy_core.cli.console import format_value
from policy_core.files.cache import get_cache_directory
from policy_core.files.outputs import check_output_file, stage_output
from policy_core.sensors.images import encode_jpeg
from policy_core.trial_log import TrialRecord, append_trials
from policy_evaluation.metrics import BASELINES, EpisodePredictions, EvaluationResult
from policy_evaluation.report.charts import Chart, Line
from policy_evaluation.report.templates import render_template

_WORST_FRAME_COUNT = 4
_IMAGE_WIDTH = 320
_MAX_SENSOR_CHARTS = 9


class ReportEntry(NamedTuple):
    result: EvaluationResult
    metrics: dict[str, Any]
    """What the command prints for this policy."""
    trials: Sequence[TrialRecord] = ()


class _WorstFrame(NamedTuple):
    error: float
    joint_name: str
    """The joint with the largest error."""
    time: float
    """Seconds from the episode's start."""
    predictions: EpisodePredictions
    frame_index: int

    def encode_images(self) -> list[str]:
        """Every camera's image, as a JPEG in base64."""
        encoded_images = []
        for image in self.predictions.read_images(self.frame_index):
            size = _IMAGE_WIDTH, max(_IMAGE_WIDTH * image.shape[0] // image.shape[1], 1)
            jpeg_bytes = encode_jpeg(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
            encoded_images.append(base64.b64encode(jpeg_bytes).decode())
        return encoded_images


@dataclass(frozen=True)
class ReportWriter:
    path: Path | None = None
    """By default, a file in the cache."""
    overwrite: bool = False
    log_path: Path | None = None
    """For the entries' trials."""

    def __post_init__(self) -> None:
        """Validate `path` before the evaluation runs."""
        if self.path:
            check_output_file(self.path, "report", ".html", self.overwrite)
        if self.log_path:
            check_output_file(self.log_path, "log", ".jsonl", self.overwrite)

    def write_report(
        self, command: Literal["eval", "replay", "rollout"], source: str, entries: list[ReportEntry]
    ) -> dict[str, Any]:
        """`source` names the data. Returns the first entry's metrics, the others' under `beside`, and `report`."""
        results = [entry.result for entry in entries]
        policy_paths = [Path(result.name).resolve() for result in results]
        default_path = get_cache_directory("reports", command, Path(source).resolve(), policy_paths)
        path = self.path or default_path.with_suffix(".html")
        worst_label = max(results[0].episodes, key=lambda episode: np.nanmean(results[0].compute_errors(episode))).label
        displayed = [
            (result, episode) for result in results for episode in result.episodes if episode.label == worst_label
        ]
        html = render_template(
            "report.html",
            command=command,
            source=source,
            creation_time=time.strftime("%Y-%m-%d %H:%M"),
            results=results,
            metric_rows=_format_metrics([entry.metrics for entry in entries]),
            step_chart=_create_step_chart(results),
            joint_errors=_collect_joint_errors(results),
            worst_label=worst_label,
            joint_charts=[
                _create_joint_chart(displayed, name, command == "rollout") for name in results[0].joint_names
            ],
            inference_charts=_create_inference_charts([episode for _, episode in displayed]),
            sensor_charts=_create_sensor_charts(*displayed[0]),
            worst_frames=[_find_worst_frames(result) for result in results],
        )
        with stage_output(path, overwrite=self.overwrite or not self.path, is_file=True) as staged_path:
            staged_path.write_text(html, encoding="utf-8", errors="replace")
        if self.log_path:
            with stage_output(self.log_path, overwrite=self.overwrite, is_file=True) as staged_path:
                append_trials(staged_path, (trial for entry in entries for trial in entry.trials))
        summary = dict(entries[0].metrics)
        if compared_entries := entries[1:]:
            summary["beside"] = {entry.result.name: entry.metrics for entry in compared_entries}
        return summary | {"report": str(path)}


def _format_metrics(metrics_by_policy: list[dict[str, Any]]) -> dict[str, list[list[str]]]:
    """By metric, then by policy, the lines of a table cell."""

    def format_cell(value: Any) -> list[str]:
        if isinstance(value, dict) and value:
            return [f"{key.replace('_', ' ')}: {format_value(item)}" for key, item in value.items()]
        return [format_value(value)]

    keys = dict.fromkeys(key for metrics in metrics_by_policy for key in metrics)
    return {key.replace("_", " "): [format_cell(metrics.get(key)) for metrics in metrics_by_policy] for key in keys}


def _create_step_chart(results: list[EvaluationResult]) -> Chart:
    steps = np.arange(1, results[0].steps + 1)
    lines = [Line(name, steps, results[0].compute_step_errors(name)) for name in BASELINES]
    lines += [Line(f"p{index}", steps, result.compute_step_errors("policy")) for index, result in enumerate(results)]
    return Chart.from_lines("Mean absolute error", "step", lines, include_zero=True)


def _collect_joint_errors(results: list[EvaluationResult]) -> dict[str, list[float]]:
    """By joint: every policy's error, then that of `stay_still`."""
    predictors = [(result, "policy") for result in results] + [(results[0], "stay_still")]
    columns = [
        dict(zip(result.joint_names, result.compute_joint_errors(predictor).tolist(), strict=True))
        for result, predictor in predictors
    ]
    return {name: [column[name] for column in columns] for name in columns[0]}


def _create_joint_chart(
    displayed: list[tuple[EvaluationResult, EpisodePredictions]], joint_name: str, is_closed_loop: bool
) -> Chart:
    """Only chunks that do not overlap are drawn. In closed loop, every policy has a separate recording."""
    lines = []
    for policy_index, (result, predictions) in enumerate(displayed):
        column = result.joint_names.index(joint_name)
        episode = predictions.episode
        if is_closed_loop or policy_index == 0:
            lines.append(Line("recorded", np.arange(len(episode)) / episode.fps, episode.action[:, column]))
        if predictions.commands and not is_closed_loop:
            lines.append(Line("commands", predictions.commands.times, predictions.commands.positions[:, column]))
        chunk_indices = np.unique(predictions.frame_indices // result.steps, return_index=True)[1]
        x = (predictions.frame_indices[chunk_indices, None] + np.append(np.arange(result.steps), 0)) / episode.fps
        y = [[*predictions.chunks[index].positions[: result.steps, column], np.nan] for index in chunk_indices]
        lines.append(Line(f"p{policy_index}", x.ravel(), np.ravel(y)))
    return Chart.from_lines(joint_name, "s", lines)


def _create_inference_charts(episodes: list[EpisodePredictions]) -> list[Chart]:
    """Latency and unfamiliarity over time. `episodes` has one entry per policy."""

    def create_chart(title: str, series: list[np.ndarray], *reference_lines: Line) -> Chart:
        lines = [
            Line(f"p{index}", predictions.frame_indices / predictions.episode.fps, series[index])
            for index, predictions in enumerate(episodes)
        ]
        return Chart.from_lines(title, "s", [*reference_lines, *lines], include_zero=True)

    charts = [create_chart("Latency, ms", [1000 * episode.latencies for episode in episodes])]
    unfamiliarity = [episode.unfamiliarity for episode in episodes]
    if not all(np.isnan(scores).all() for scores in unfamiliarity):
        threshold_line = Line("stay_still", np.array(charts[0].x_range), np.ones(2))
        charts.append(create_chart("Unfamiliarity (its threshold is 1)", unfamiliarity, threshold_line))
    return charts


def _create_sensor_charts(result: EvaluationResult, predictions: EpisodePredictions) -> list[Chart]:
    """One chart for every element of a short reading, and the extremes and the mean of a long one."""
    episode = predictions.episode
    times = np.arange(len(episode)) / episode.fps
    charts = []
    for spec in result.metadata.features:
        values = episode.extra_features[spec.key].values
        series = {"minimum": values.min(axis=1), "mean": values.mean(axis=1), "maximum": values.max(axis=1)}
        if len(spec.names) <= _MAX_SENSOR_CHARTS:
            series = dict(zip(spec.names, values.T, strict=True))
        sensor = spec.key.removeprefix("observation.")
        charts += [
            Chart.from_lines(f"{sensor}: {name}", "s", [Line("recorded", times, y)]) for name, y in series.items()
        ]
    return charts


def _find_worst_frames(result: EvaluationResult) -> list[_WorstFrame]:
    """The frames with the largest errors, at least one second apart."""
    candidates = []
    for predictions in result.episodes:
        joint_errors = np.nanmean(result.compute_errors(predictions), axis=1)
        errors = joint_errors.mean(axis=1)
        times = predictions.frame_indices / predictions.episode.fps
        for _ in range(_WORST_FRAME_COUNT):
            row = errors.argmax()
            if errors[row] >= 0:
                joint_name = result.joint_names[joint_errors[row].argmax()]
                frame_index = int(predictions.frame_indices[row])
                candidates.append(_WorstFrame(errors[row], joint_name, times[row], predictions, frame_index))
                errors[np.abs(times - times[row]) < 1] = -1
    return sorted(candidates, key=lambda frame: -frame.error)[:_WORST_FRAME_COUNT]
