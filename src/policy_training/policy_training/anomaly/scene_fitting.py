"""Fits a `SceneAnomalyDetector`, with thresholds that normal episodes stay below."""

from dataclasses import replace

import numpy as np

from episode_io.dataset import Episode
from policy_core.robot.schema import Crop
from policy_models.anomaly.detector import EDGE_MAP_SCALE, HISTOGRAM_SCALE, SceneAnomalyDetector, clip_color_deficits
from policy_training.anomaly.scene_sampling import EpisodeSceneFeatures, drop_covered_rows, sample_scene_features

_MAX_ROWS = 8000
_SUSTAINED_ROWS = 3
_PEAK_QUANTILE = 0.99
_JITTER_QUANTILE = 0.98
_MARGINS = np.array([1.3, 1.6, 1.3])
"""For the three distances. The color distance needs the largest, since it varies with the objects' positions."""
_MIN_THRESHOLDS = 1.5, 15.0, 1.5
"""For demonstrations that have no variation."""


def fit_anomaly_detector(
    training: list[Episode], validation: list[Episode], cameras: dict[str, Crop | None]
) -> SceneAnomalyDetector:
    """The thresholds come from the validation episodes, and from leave-one-out scores of the training episodes."""
    # It imports torch, which would take most of the time of `bank add`.
    from policy_training.anomaly.camera_motion_fitting import fit_camera_motion

    training_samples = sample_scene_features(training, cameras, _MAX_ROWS)
    training_samples = drop_covered_rows(training_samples) or training_samples
    validation_samples = drop_covered_rows(sample_scene_features(validation, cameras, _MAX_ROWS // 4))
    states, edge_maps, histograms = _quantize_samples(training_samples)
    episode_indices = np.repeat(np.arange(len(training_samples)), [len(sample.states) for sample in training_samples])
    motion = fit_camera_motion(states, edge_maps, episode_indices)
    detector = SceneAnomalyDetector(
        motion, motion.embed_states(states), edge_maps, histograms, np.empty(0), np.empty(0)
    )
    episode_comparisons = []
    jittered_comparisons = []
    for index, sample in enumerate(training_samples + validation_samples):
        # A single training episode can be compared only with itself.
        is_excluded = (episode_indices == index) & (len(training_samples) > 1)
        rows = zip(sample.features, sample.states, strict=True)
        episode_comparisons.append([detector.compare_features(*row, is_excluded) for row in rows])
        for row, features in sample.jittered_features.items():
            jittered_comparisons.append(detector.compare_features(features, sample.states[row], is_excluded))
    alignment_errors, deficits = _stack_comparisons(jittered_comparisons)
    missing_rates = (clip_color_deficits(deficits) > 0).mean(axis=0)
    detector = replace(detector, color_weights=-np.log((missing_rates + 0.002) / 1.002))
    peaks = [_find_sustained_peak(detector.compute_distances(*_stack_comparisons(x))) for x in episode_comparisons]
    peak_thresholds = _MARGINS * np.quantile(peaks, _PEAK_QUANTILE, axis=0)
    jitter_thresholds = np.quantile(detector.compute_distances(alignment_errors, deficits), _JITTER_QUANTILE, axis=0)
    return replace(detector, thresholds=np.maximum(np.maximum(peak_thresholds, jitter_thresholds), _MIN_THRESHOLDS))


def extend_detector(
    detector: SceneAnomalyDetector, episodes: list[Episode], cameras: dict[str, Crop | None]
) -> SceneAnomalyDetector:
    """Add the rows of `episodes`. The motion model and the thresholds do not change."""
    if not (samples := drop_covered_rows(sample_scene_features(episodes, cameras, _MAX_ROWS))):
        return detector
    states, edge_maps, histograms = _quantize_samples(samples)
    return replace(
        detector,
        state_embeddings=np.concatenate([detector.state_embeddings, detector.camera_motion.embed_states(states)]),
        edge_maps=np.concatenate([detector.edge_maps, edge_maps]),
        log_histograms=np.concatenate([detector.log_histograms, histograms]),
    )


def _quantize_samples(samples: list[EpisodeSceneFeatures]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The states, int8 edge maps and uint8 log histograms of all rows."""
    rows = [row for sample in samples for row in sample.features]
    edge_maps = np.array([[camera.edge_map for camera in row] for row in rows])
    # A query's histogram has a larger radius, so that a change of tint causes no deficit.
    histograms = np.array([[camera.compute_log_histogram(radius=1) for camera in row] for row in rows])
    states = np.concatenate([sample.states for sample in samples])
    return states, np.rint(EDGE_MAP_SCALE * edge_maps).astype(np.int8), (HISTOGRAM_SCALE * histograms).astype(np.uint8)


def _stack_comparisons(comparisons: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    alignment_errors, deficits = zip(*comparisons, strict=True)
    return np.array(alignment_errors), np.array(deficits)


def _find_sustained_peak(distances: np.ndarray) -> np.ndarray:
    """(cameras, 3) the highest level that (rows, cameras, 3) `distances` hold for long enough to stop the robot."""
    windows = np.lib.stride_tricks.sliding_window_view(distances, min(_SUSTAINED_ROWS, len(distances)), axis=0)
    return windows.min(axis=-1).max(axis=0)
