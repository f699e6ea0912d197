"""Scores how much an image differs from the demonstrations' images at similar joint positions."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from policy_models.anomaly.camera_motion import CameraMotionModel
from policy_models.anomaly.scene_features import SceneFeatures
from policy_models.arrays import get_field_values, get_stored_arrays, read_arrays, write_arrays

EDGE_MAP_SCALE = 127
HISTOGRAM_SCALE = 25
"""The factors that quantize edge maps and log histograms to the stored bytes."""

_DETECTOR_FILE = "scenes.safetensors"
_MOTION_KEYS = {"state_mean": "centre", "projection": "axes", "inverse_std": "sharpness", "flow_weights": "flow"}
_DETECTOR_KEYS = {
    "state_embeddings": "poses",
    "edge_maps": "layouts",
    "log_histograms": "amounts",
    "color_weights": "weights",
    "thresholds": "thresholds",
}
"""The stored key of every field."""

_HISTOGRAM_NEIGHBOR_COUNT = 128
_HISTOGRAM_QUANTILE = 0.1
_EDGE_NEIGHBOR_COUNT = 24
_MAX_SHIFT = 8
_IS_SHIFTED = np.hypot(*np.mgrid[-_MAX_SHIFT : _MAX_SHIFT + 1, -_MAX_SHIFT : _MAX_SHIFT + 1]) >= 2
_MIN_SHIFTED_CORRELATION = 0.3
"""A floor, so that an image that matches at no shift is unfamiliar too."""
_DEFICIT_DEADBAND = 0.7
"""About log(2)."""


@dataclass(frozen=True)
class SceneAnomalyDetector:
    camera_motion: CameraMotionModel
    state_embeddings: np.ndarray
    """(rows, axes)"""
    edge_maps: np.ndarray
    """int8 (rows, cameras, size, size)"""
    log_histograms: np.ndarray
    """uint8 (rows, cameras, colors + 1)"""
    color_weights: np.ndarray
    """(cameras, colors) the negative log probability that a color is missing."""
    thresholds: np.ndarray
    """(cameras, 3) for the output of `compute_distances`."""

    def compute_unfamiliarity(self, images: np.ndarray, state: np.ndarray) -> list[float]:
        """One score for every image of uint8 (cameras, 224, 224, 3). Above 1 is unfamiliar."""
        features = list(map(SceneFeatures.from_image, images))
        distances = self.compute_distances(*self.compare_features(features, state))
        return (distances / self.thresholds).max(axis=1).tolist()

    def compare_features(
        self, features: list[SceneFeatures], state: np.ndarray, is_excluded: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compare every camera's `features` with the rows nearest to `state`. Added objects have little effect.

        Args:
            is_excluded: (rows,) the rows that may not be neighbors.

        Returns:
            (cameras,) alignment errors, and (cameras, colors + 1) deficits of the log histograms.
        """
        motion = self.camera_motion
        embedding = motion.embed_states(state)
        scores = self._half_squared_norms - np.einsum("ij,j->i", self._points, embedding * motion.inverse_std)
        candidates = np.arange(len(scores)) if is_excluded is None else np.flatnonzero(~is_excluded)
        neighbor_count = min(_HISTOGRAM_NEIGHBOR_COUNT, len(candidates))
        rows = candidates[np.argpartition(scores[candidates], neighbor_count - 1)[:neighbor_count]]
        sorted_histograms = np.sort(self.log_histograms[rows].astype(np.float32).T)
        expected_histograms = sorted_histograms[..., int(_HISTOGRAM_QUANTILE * len(rows))].T / HISTOGRAM_SCALE
        deficits = expected_histograms - [camera.compute_log_histogram(radius=2) for camera in features]

        edge_rows = rows[np.argsort(scores[rows])[:_EDGE_NEIGHBOR_COUNT]]
        edge_maps = self.edge_maps[edge_rows].astype(np.float32)
        warped_maps = motion.warp_edge_maps(embedding, self.state_embeddings[edge_rows], edge_maps)
        # The unwarped maps are templates too: far from the demonstrated states, the warp may be inaccurate.
        templates = np.stack([warped_maps.mean(0), edge_maps.mean(0)], 1)
        alignment_errors = [
            _compute_alignment_error(camera.edge_map, camera_templates)
            for camera, camera_templates in zip(features, templates, strict=True)
        ]
        return np.array(alignment_errors), deficits

    def compute_distances(self, alignment_errors: np.ndarray, histogram_deficits: np.ndarray) -> np.ndarray:
        """(..., cameras, 3): for a moved camera, for missing colors, and for an image without edges."""
        color_distances = (self.color_weights * clip_color_deficits(histogram_deficits)).sum(axis=-1)
        return np.stack([alignment_errors, color_distances, histogram_deficits[..., -1]], axis=-1)

    @cached_property
    def _points(self) -> np.ndarray:
        return self.state_embeddings * self.camera_motion.inverse_std

    @cached_property
    def _half_squared_norms(self) -> np.ndarray:
        return np.square(self._points).sum(axis=1) / 2

    def save(self, directory: Path) -> None:
        arrays = get_stored_arrays(self.camera_motion, _MOTION_KEYS) | get_stored_arrays(self, _DETECTOR_KEYS)
        write_arrays(directory / _DETECTOR_FILE, arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        arrays = read_arrays(directory / _DETECTOR_FILE, *_MOTION_KEYS.values(), *_DETECTOR_KEYS.values())
        camera_motion = CameraMotionModel(**get_field_values(arrays, _MOTION_KEYS))
        return cls(camera_motion, **get_field_values(arrays, _DETECTOR_KEYS))


def clip_color_deficits(histogram_deficits: np.ndarray) -> np.ndarray:
    """(..., colors): 0 until half of a color's pixels are missing. Bounded, so that no large surface dominates."""
    return (histogram_deficits[..., :-1] - _DEFICIT_DEADBAND).clip(0, 1.5)


def _compute_alignment_error(edge_map: np.ndarray, templates: np.ndarray) -> float:
    """The best correlation with any template at a shift of 1/14 of the image or more, divided by that at no shift."""
    padded = cv2.copyMakeBorder(edge_map, _MAX_SHIFT, _MAX_SHIFT, _MAX_SHIFT, _MAX_SHIFT, cv2.BORDER_CONSTANT)
    correlations = np.max(
        [cv2.matchTemplate(padded, x, cv2.TM_CCORR) / (np.linalg.norm(x) + 1e-6) for x in templates], axis=0
    )
    norm = float(np.linalg.norm(edge_map))
    shifted = max(correlations[_IS_SHIFTED].max(), _MIN_SHIFTED_CORRELATION * norm)
    unshifted = max(correlations[_MAX_SHIFT, _MAX_SHIFT], 0)
    regularizer = (norm + 1) / 20
    return float((shifted + regularizer) / (unshifted + regularizer))
