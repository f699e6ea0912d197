"""A policy's error against recorded actions, and that of two baselines that use no images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from episode_io.dataset import Episode
from policy_core.chunk import Chunk, compute_derivative
from policy_core.control.windows import compute_window_indices
from policy_models.metadata import PolicyMetadata

VELOCITY_FRACTION = 0.7
"""The constant-velocity baseline continues at this fraction of the last step."""
BASELINES = "stay_still", "constant_velocity"
PREDICTORS = "policy", *BASELINES


@dataclass(frozen=True)
class EpisodePredictions:
    """A policy's chunks over one episode."""

    label: str
    episode: Episode
    frame_indices: np.ndarray
    """(chunks,) the frame at which every chunk starts."""
    chunks: list[Chunk]
    latencies: np.ndarray
    """(chunks,) in seconds."""
    read_images: Callable[[int], list[np.ndarray]]
    """Returns every camera's RGB image at a frame index."""
    commands: Chunk | None = None
    """The smoother's setpoints, with times from the episode's start. A row of NaN marks a gap."""

    @property
    def unfamiliarity(self) -> np.ndarray:
        """(chunks,) the maximum over cameras. NaN without an anomaly detector."""
        return np.array([max(chunk.unfamiliarity.values(), default=np.nan) for chunk in self.chunks])


@dataclass(frozen=True)
class EvaluationResult:
    """Errors are absolute, in the dataset's units. A `predictor` is one of `PREDICTORS`."""

    name: str
    metadata: PolicyMetadata
    joint_names: list[str]
    """In the column order of `episodes`."""
    episodes: list[EpisodePredictions]
    steps: int
    """The number of steps of every chunk that are scored."""

    def stack_chunks(self, predictions: EpisodePredictions) -> np.ndarray:
        """(chunks, steps, joints)"""
        return np.array([chunk.positions[: self.steps] for chunk in predictions.chunks], float)

    def compute_errors(self, predictions: EpisodePredictions, predictor: str = "policy") -> np.ndarray:
        """(chunks, steps, joints). NaN for a step that is not scored."""
        episode = predictions.episode
        frames = predictions.frame_indices[:, None]
        targets = self.stack_chunks(predictions) if predictor == "policy" else episode.state[frames].astype(float)
        if predictor == "constant_velocity":
            last_step = targets - episode.state[np.maximum(frames - 1, 0)]
            targets = targets + VELOCITY_FRACTION * last_step * np.arange(1, self.steps + 1)[:, None]
        indices, is_valid = compute_window_indices(predictions.frame_indices, len(episode) - 1, self.steps)
        errors = np.abs(targets - episode.action[indices])
        if not self.metadata.knn:  # VINN's metric scores the padding, in which the last action repeats.
            errors[~is_valid] = np.nan
        return errors

    @cached_property
    def _error_sums(self) -> dict[str, np.ndarray]:
        """(steps, joints) by predictor."""
        return {
            name: np.sum([np.nansum(self.compute_errors(episode, name), axis=0) for episode in self.episodes], axis=0)
            for name in PREDICTORS
        }

    @cached_property
    def _chunk_counts(self) -> np.ndarray:
        """(steps,) the number of chunks in which every step is scored."""
        counts = [np.isfinite(self.compute_errors(episode)[..., 0]).sum(axis=0) for episode in self.episodes]
        return np.sum(counts, axis=0)

    def compute_step_errors(self, predictor: str) -> np.ndarray:
        """(steps,) the mean over chunks and joints."""
        return self._error_sums[predictor].mean(axis=1) / np.where(self._chunk_counts, self._chunk_counts, np.nan)

    def compute_joint_errors(self, predictor: str) -> np.ndarray:
        """(joints,) the mean over chunks and steps."""
        return self._error_sums[predictor].sum(axis=0) / self._chunk_counts.sum()

    def compute_l1(self, predictor: str = "policy") -> dict[str, float]:
        return {
            "first_action_l1": float(self.compute_step_errors(predictor)[0]),
            "chunk_l1": float(self.compute_joint_errors(predictor).mean()),
        }

    def compute_metrics(self) -> dict[str, Any]:
        """The mean errors, latencies in milliseconds and RMS jerks, with the keys of `--json`."""
        median, p99 = 1000 * np.percentile(np.concatenate([episode.latencies for episode in self.episodes]), [50, 99])
        trajectories = {
            "chunks": [self._to_chunk(self.stack_chunks(episode).swapaxes(0, 1)) for episode in self.episodes],
            "recorded": [self._to_chunk(predictions.episode.action) for predictions in self.episodes],
            "commands": [episode.commands for episode in self.episodes if episode.commands],
        }
        jerks = {name: _compute_rms_jerk(chunks) for name, chunks in trajectories.items()}
        unfamiliarity = np.concatenate([episode.unfamiliarity for episode in self.episodes])
        return {
            **self.compute_l1(),
            **{name: self.compute_l1(name) for name in BASELINES},
            "steps": self.steps,
            "latency_ms": {"median": float(median), "p99": float(p99)},
            "jerk_rms": {name: jerk for name, jerk in jerks.items() if jerk is not None},
            "unfamiliar_share": None if np.isnan(unfamiliarity).all() else float((unfamiliarity > 1).mean()),
        }

    def _to_chunk(self, positions: np.ndarray) -> Chunk:
        return Chunk(0, np.arange(len(positions)) / self.metadata.fps, positions)


def _compute_rms_jerk(chunks: list[Chunk]) -> float | None:
    jerks = np.concatenate([[], *(compute_derivative(chunk.times, chunk.positions, 3).ravel() for chunk in chunks)])
    return float(np.sqrt(np.nanmean(jerks**2))) if np.isfinite(jerks).any() else None
