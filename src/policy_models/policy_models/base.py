"""Input validation, image encoding, anomaly detection and output clipping, for every policy family."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from policy_core.chunk import Chunk, Observation
from policy_core.errors import UnderstudyError
from policy_core.sensors.images import MODEL_SIZE, preprocess_image
from policy_core.thumbnail import Thumbnail
from policy_models.anomaly.detector import SceneAnomalyDetector
from policy_models.backends.artifact import ModelArtifact
from policy_models.backends.selection import InferenceBackend, select_backend
from policy_models.encoders.storage import read_encoder
from policy_models.metadata import read_metadata
from policy_models.progress import ProgressEstimator, create_progress_inputs

ENCODER_ROLE = "encoder"
NETWORK_ROLE = "network"
"""The keys of `BasePolicy.backends`, and of `trials` in policy.json."""
RANGE_MARGIN = 0.1
"""The fraction of a joint's demonstrated range by which targets may exceed it."""
MIN_CHUNK_DURATION = 0.4
"""Seconds. A shorter chunk holds its last step until then, so that it does not expire during inference."""

_NO_VALUES = np.empty(0, np.float32)


class PolicyInputs(NamedTuple):
    """The validated parts of an `Observation`."""

    state: np.ndarray
    """(joints,) finite float64 positions."""
    sensor_values: np.ndarray
    """(sensor_size,) the readings of `card.features`, concatenated. Normalized if the card has a normalizer."""
    image_features: np.ndarray | None
    """(cameras, tokens, channels) the encoder's output. None if the card has no encoder."""
    images: np.ndarray | None
    """uint8 (cameras, 224, 224, 3), cropped and resized as in training. None if the card has no cameras."""


class BasePolicy(ABC):
    def __init__(self, directory: str | Path, reduced_precision: bool = True) -> None:
        self.card = read_metadata(Path(directory))
        self.artifacts: dict[str, ModelArtifact] = {}
        self.backends: dict[str, InferenceBackend] = {}
        if self.card.encoder:
            self._add_artifact(ENCODER_ROLE, read_encoder(Path(directory), self.card.encoder), reduced_precision)
        self._detector = SceneAnomalyDetector.load(Path(directory)) if self.card.has_anomaly_detector else None
        self._progress = ProgressEstimator.load(Path(directory)) if self.card.estimates_progress else None
        low, high = np.transpose(self.card.action_range)
        margin = RANGE_MARGIN * (high - low)
        self._target_limits = low - margin, high + margin

    def _add_artifact(self, role: str, artifact: ModelArtifact, reduced_precision: bool) -> None:
        self.artifacts[role] = artifact
        self.backends[role] = select_backend(artifact, reduced_precision, self.card.precision_results.get(role, {}))

    @property
    def backend_description(self) -> str:
        """The selected backends, and why faster ones were skipped."""
        return "; ".join(f"{role}: {backend}" for role, backend in self.backends.items()) or "encoder: none"

    def get_thumbnails(self) -> list[Thumbnail]:
        """The demonstration frames that the last chunk was computed from."""
        return []

    def get_goal_features(self) -> np.ndarray | None:
        """(tokens, channels) of the goal in the last call of `compute_targets`, if the policy needs one."""
        return None

    @abstractmethod
    def reset(self) -> None:
        """Clear the observation history."""

    @abstractmethod
    def compute_targets(self, inputs: PolicyInputs, observation: Observation) -> np.ndarray:
        """(card.step_count, joints) absolute targets, `1 / card.fps` seconds apart, from the observation's time on."""

    def predict(self, observation: Observation) -> Chunk:
        """The observation's `state` and the chunk's `positions` are in the order of `card.joint_names`."""
        joint_count = len(self.card.joint_names)
        state = np.asarray(observation.state, float)
        if state.shape != (joint_count,) or not np.isfinite(state).all():
            raise UnderstudyError(f"the state must be {joint_count} finite numbers, not {state}")
        sensor_values = self._read_sensor_values(observation)
        images = None
        image_features = None
        unfamiliarity = {}
        if self.card.cameras:
            images = self.preprocess_images(observation)
            if self.card.encoder:
                image_features = self.backends[ENCODER_ROLE].run(images)
            if self._detector:
                scores = self._detector.compute_unfamiliarity(images, state)
                unfamiliarity = dict(zip(self.card.cameras, scores, strict=True))
        targets = self.compute_targets(PolicyInputs(state, sensor_values, image_features, images), observation)
        if (shape := np.shape(targets)) != (expected_shape := (self.card.step_count, joint_count)):
            raise UnderstudyError(f"the {self.card.family} policy computed {shape} targets. Expected {expected_shape}")
        targets = np.clip(targets, *self._target_limits)
        times = np.arange(len(targets)) / self.card.fps
        if times[-1] < MIN_CHUNK_DURATION:
            times = np.append(times, MIN_CHUNK_DURATION)
            targets = np.vstack([targets, targets[-1]])
        progress = None
        if self._progress:
            features = np.empty((0, 0, 0)) if image_features is None else image_features
            goal_features = self.get_goal_features()
            goal_rows = None if goal_features is None else goal_features[None]
            progress = self._progress.estimate_progress(create_progress_inputs(features[None], goal_rows, state[None]))
        return Chunk(observation.stamp, times, targets, unfamiliarity, progress)

    def preprocess_images(self, observation: Observation) -> np.ndarray:
        """uint8 (cameras, 224, 224, 3), cropped and resized as in training."""
        if missing_cameras := [name for name in self.card.cameras if name not in observation.images]:
            raise UnderstudyError(f"the observation has no image from camera {', '.join(missing_cameras)}")
        images = [
            observation.images[name]
            if observation.is_preprocessed
            else preprocess_image(observation.images[name], crop)
            for name, crop in self.card.cameras.items()
        ]
        if any(image.shape != (MODEL_SIZE, MODEL_SIZE, 3) for image in images):
            raise UnderstudyError(f"preprocessed images must be {MODEL_SIZE}x{MODEL_SIZE}")
        return np.stack(images)

    def _read_sensor_values(self, observation: Observation) -> np.ndarray:
        if not self.card.features:
            return _NO_VALUES
        readings = []
        for feature in self.card.features:
            if feature.key not in observation.features:
                raise UnderstudyError(f"the observation's features have no {feature.key}")
            reading = np.asarray(observation.features[feature.key], np.float32)
            if reading.shape != feature.shape or not np.isfinite(reading).all():
                raise UnderstudyError(f"{feature.key} must be finite numbers of shape {feature.shape}, not {reading}")
            readings.append(reading.ravel())
        values = np.concatenate(readings)
        normalizer = self.card.sensor_normalizer
        return normalizer.normalize_and_clip(values) if normalizer else values
