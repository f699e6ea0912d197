"""The nodes' outputs during a replay, and their score. An output for a stamp that is replayed replaces the old one."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from policy_core.chunk import Chunk
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import SECOND, to_nanoseconds
from policy_core.status import Condition, format_conditions
from policy_evaluation.metrics import EpisodePredictions, EvaluationResult
from policy_evaluation.replay.replayed_bag import ReplayedBag
from policy_evaluation.report.report import ReportEntry
from policy_models.metadata import PolicyMetadata
from policy_models.stepper import get_horizon
from policy_ros.inference_report import InferenceReport


@dataclass
class ReplayLog:
    robot: RobotConfig
    bag: ReplayedBag
    chunks: dict[int, Chunk] = field(default_factory=dict)
    """By stamp, as are the next two."""
    inference_reports: dict[int, InferenceReport] = field(default_factory=dict)
    commands: dict[int, np.ndarray] = field(default_factory=dict)
    """The smoother's (joints,) positions, since playback last restarted."""
    stops: dict[int, dict[tuple[str, str], Condition]] = field(default_factory=dict)
    """By episode index, the smoother's first fault of every code and subject."""

    def add_stop(self, episode_index: int, fault: Condition) -> None:
        self.stops.setdefault(episode_index, {}).setdefault((fault.code, fault.subject), fault)

    def format_stops(self) -> dict[str, str]:
        return {f"episode {index}": format_conditions(faults.values()) for index, faults in self.stops.items()}

    def discard_commands(self, min_stamp: int) -> None:
        """Discard the commands from `min_stamp` on, after the clock went back to it."""
        self.commands = {stamp: positions for stamp, positions in self.commands.items() if stamp < min_stamp}

    def create_report_entry(self, policy_name: str, metadata: PolicyMetadata) -> ReportEntry | None:
        """None if no episode has a chunk."""
        steps = get_horizon(metadata, None)
        episodes = [segment.episode for segment in self.bag.segments]
        predictions = list(filter(None, (self._collect_predictions(index, steps) for index in range(len(episodes)))))
        if not predictions:
            return None
        result = EvaluationResult(policy_name, metadata, self.robot.joint_names, predictions, steps)
        training_warnings = [
            f"the policy was trained on episode {index}"
            for index, episode in enumerate(episodes)
            if episode.fingerprint in metadata.trained_on
        ]
        metrics: dict[str, Any] = {
            "chunks": sum(len(episode_predictions.chunks) for episode_predictions in predictions),
            "covered": sum(map(self._count_covered_frames, predictions)) / sum(map(len, episodes)),
            "stops": self.format_stops(),
            "notes": self.bag.warnings + training_warnings,
        }
        return ReportEntry(result, result.compute_metrics() | metrics)

    def _count_covered_frames(self, predictions: EpisodePredictions) -> int:
        """The number of frames that are within `timeouts.chunk` of a chunk."""
        max_distance = self.robot.timeouts.chunk * self.robot.fps
        frame_indices = np.arange(len(predictions.episode))
        starts = np.searchsorted(predictions.frame_indices, frame_indices - max_distance)
        ends = np.searchsorted(predictions.frame_indices, frame_indices + max_distance)
        return int((ends > starts).sum())

    def _collect_predictions(self, episode_index: int, steps: int) -> EpisodePredictions | None:
        segment = self.bag.segments[episode_index]
        fps = self.robot.fps
        start, end = self.bag.spans[episode_index].tolist()
        stamps = sorted(stamp for stamp in self.chunks.keys() & self.inference_reports.keys() if start <= stamp <= end)
        if not stamps:
            return None
        frame_indices = np.rint((np.array(stamps) - start) * fps / SECOND).astype(int)
        times = np.arange(steps) / fps
        chunks = []
        for stamp, frame_index in zip(stamps, frame_indices, strict=True):
            positions = self.chunks[stamp].sample_at(start + to_nanoseconds(frame_index / fps), times)
            chunks.append(Chunk(stamp, times, positions, self.inference_reports[stamp].unfamiliarity))
        commands = None
        if command_stamps := sorted(stamp for stamp in self.commands if start <= stamp <= end):
            command_times = (np.array(command_stamps) - start) / SECOND
            commands = Chunk(start, command_times, np.array([self.commands[stamp] for stamp in command_stamps]))
        latencies = np.array([self.inference_reports[stamp].latency_ms / 1000 for stamp in stamps])
        read_images = functools.partial(self.bag.read_images, segment)
        label = f"episode {episode_index}"
        return EpisodePredictions(label, segment.episode, frame_indices, chunks, latencies, read_images, commands)
