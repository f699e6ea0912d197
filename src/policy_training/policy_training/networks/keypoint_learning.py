"""Learns a keypoint encoder from a dataset, as the input layers of a small flow head."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn

from episode_io.dataset import Episode
from policy_core.cli.console import log_info
from policy_core.robot.schema import Crop
from policy_models.backends.eager import copy_to_device
from policy_models.encoders.config import EncoderConfig
from policy_models.encoders.keypoints import DETECTION_SIZE, KeypointEncoder
from policy_models.encoders.storage import write_keypoint_encoder
from policy_models.networks.config import ArchitectureConfig
from policy_models.networks.flow import PatchFlow
from policy_models.networks.network import Inputs, Targets
from policy_training.data.small_images import augment_images, cache_images
from policy_training.networks.regularity import WAYPOINT_COUNT, compute_regularity, compute_waypoints
from policy_training.networks.windows import SamplingConfig, WindowDataset
from policy_training.trainer.run import TrainingRun
from policy_training.trainer.trainer import TrainerConfig

_NOISE_DRAW_COUNT = 4
"""For every sample. The head costs little beside the convolutions, whose output the draws share."""
_WAYPOINT_WEIGHT = 0.5
_STATE_WEIGHT = 8
_BLOCK_ROWS = 64
_MAX_WHITENING_ROWS = 10_000


@dataclass(frozen=True)
class KeypointLearningConfig:
    architecture: ArchitectureConfig
    """Of the action head, which is discarded."""
    trainer: TrainerConfig
    regresses_state: bool = False
    """Whether the encoder also estimates the robot's state, which a goal image does not come with."""

    @property
    def max_shift(self) -> float:
        """Of an augmented image, as a fraction of its size. For a wrist camera, a shift looks like another state."""
        return 0.0 if self.regresses_state else 0.06


class _KeypointLearner(nn.Module):
    """An encoder with a head for the next actions, and a linear one for the waypoints, which has no state input."""

    def __init__(self, flow: PatchFlow, encoder: KeypointEncoder, waypoint_weight: float) -> None:
        super().__init__()
        self._waypoint_weight = waypoint_weight
        self.flow = flow
        self.encoder = encoder
        self.waypoint_head = nn.Linear(len(encoder.detectors) * DETECTION_SIZE, WAYPOINT_COUNT * flow.joint_count)

    def compute_loss(self, inputs: Inputs, targets: Targets, waypoints: Tensor) -> Tensor:
        """`inputs.features` are images. `waypoints` are NaN for a correction."""
        # bf16 would round a keypoint by a third of a pixel.
        with torch.autocast(waypoints.device.type, enabled=False):
            detections = self.encoder.detect_keypoints(inputs.features)
            waypoint_errors = (self.waypoint_head(detections.flatten(1)) - waypoints.nan_to_num()).abs()
            loss = self._waypoint_weight * (waypoint_errors * waypoints.isfinite()).mean()
            if self.encoder.state_estimators:
                errors = self.encoder.estimate_states(detections) - inputs.state[..., : self.flow.joint_count]
                loss += _STATE_WEIGHT * errors.abs().mean()
            is_whitened = self.flow.config.feature_shape[1] != DETECTION_SIZE
            features = self.encoder.compute_features(detections) if is_whitened else detections
        return loss + self.flow.compute_loss(inputs._replace(features=features), targets)


@dataclass(frozen=True)
class _PixelDataModule:
    """A `DataModule`, with new augmentations in every batch."""

    network: PatchFlow
    windows: WindowDataset
    images: np.ndarray
    waypoints: np.ndarray
    """By episode."""
    max_shift: float

    def sample_batch(
        self, rng: np.random.Generator, size: int, shard: slice, progress: float
    ) -> tuple[Inputs, Targets, Tensor]:
        network = self.network
        rows = self.windows.sample_rows(rng, size, SamplingConfig())
        inputs, targets = self.windows.get_batch(
            network.config, rows, network.noise_size, None, rng, shard, network.device
        )
        images = _augment_rows(self.images[rows[shard]], rng.integers(2**31, size=size)[shard], self.max_shift)
        waypoints = torch.from_numpy(self.waypoints[self.windows.row_episodes[rows[shard]]])
        return inputs._replace(features=copy_to_device(torch.from_numpy(images), network.device)), targets, waypoints

    def compute_validation_error(self, model: object) -> None:
        return None


@dataclass(frozen=True)
class KeypointFeatures:
    """The counterpart of `FeatureCache` for a `KeypointEncoder`, which is fast enough to keep its results in memory."""

    encoder: KeypointEncoder
    cameras: dict[str, Crop | None]
    max_shift: float

    def get_features(self, episodes: list[Episode], stride: int, augmentation: int = 0) -> np.ndarray:
        """float16 (rows, cameras, tokens, channels). `augmentation` is a seed, or 0 for the recorded frames."""
        detections = self.detect_keypoints(cache_images(episodes, self.cameras, stride), augmentation)
        return self.encoder.compute_features(detections).to("cpu", torch.float16).numpy()

    def detect_keypoints(self, images: np.ndarray, augmentation: int) -> Tensor:
        """`KeypointEncoder.detect_keypoints` in blocks, since `images` may be larger than memory."""
        rng = np.random.default_rng(augmentation)
        detections = []
        for start in range(0, len(images), _BLOCK_ROWS):
            block = images[start : start + _BLOCK_ROWS]
            if augmentation:
                block = _augment_rows(block, rng.integers(2**31, size=len(block)), self.max_shift)
            detections.append(self.encoder.detect_keypoints(torch.tensor(block, device=self.encoder.mean.device)))
        return torch.cat(detections)


def learn_keypoints(
    run: TrainingRun, config: KeypointLearningConfig, episodes: list[Episode], stride: int
) -> tuple[EncoderConfig, KeypointFeatures]:
    """Train an encoder on every `stride`-th frame of `episodes`, and store it in the staging directory."""
    split = run.split
    windows = WindowDataset(episodes, None, stride, split.read_sensor_values(episodes))
    network_config = windows.create_network_config(config.architecture, split.get_relative_joints())
    torch.manual_seed(config.trainer.seed)
    feature_shape = len(split.cameras), DETECTION_SIZE, 1
    flow = PatchFlow(network_config.model_copy(update={"feature_shape": feature_shape}), _NOISE_DRAW_COUNT)
    windows.initialize_network(flow)
    encoder = KeypointEncoder(len(split.cameras), flow.joint_count if config.regresses_state else 0)
    encoder = _fit_learner(run, config, flow, encoder, episodes, stride).encoder
    features = KeypointFeatures(encoder, split.cameras, config.max_shift)
    images = cache_images(episodes, split.cameras, stride)
    encoder.fit_whitening(features.detect_keypoints(images[:: len(images) // _MAX_WHITENING_ROWS + 1], augmentation=1))
    return _write_encoder(run, encoder), features


def continue_keypoints(
    run: TrainingRun,
    config: KeypointLearningConfig,
    network: PatchFlow,
    encoder: KeypointEncoder,
    stride: int,
    key: str,
) -> tuple[EncoderConfig, KeypointFeatures]:
    """Train a policy's `encoder` through its own `network`, which is updated in place. `key` identifies the two."""
    flow = PatchFlow(network.config, _NOISE_DRAW_COUNT)
    flow.load_state_dict(network.state_dict())
    learner = _fit_learner(run, config, flow, encoder, run.split.training, stride, key)
    network.load_state_dict(learner.flow.state_dict())
    return _write_encoder(run, learner.encoder), KeypointFeatures(learner.encoder, run.split.cameras, config.max_shift)


def _fit_learner(
    run: TrainingRun,
    config: KeypointLearningConfig,
    flow: PatchFlow,
    encoder: KeypointEncoder,
    episodes: list[Episode],
    stride: int,
    *checkpoint_keys: str,
) -> _KeypointLearner:
    with run.accelerator.local_main_process_first():
        images = cache_images(episodes, run.split.cameras, stride)
    windows = WindowDataset(episodes, None, stride, run.split.read_sensor_values(episodes))
    learner = _KeypointLearner(flow, encoder, _WAYPOINT_WEIGHT * compute_regularity(windows, flow.config))
    log_info("Learning the keypoints")
    data = _PixelDataModule(flow, windows, images, compute_waypoints(episodes, flow.config.state), config.max_shift)
    return run.fit_stage(learner, data, config.trainer, config, *checkpoint_keys)[0]


def _write_encoder(run: TrainingRun, encoder: KeypointEncoder) -> EncoderConfig:
    config = None
    if run.accelerator.is_main_process:
        config = write_keypoint_encoder(run.staging_directory, copy.deepcopy(encoder), run.split.sample_images())
    return broadcast_object_list([config])[0]


def _augment_rows(rows: np.ndarray, seeds: np.ndarray, max_shift: float) -> np.ndarray:
    return np.stack([augment_images(images, seed, max_shift) for images, seed in zip(rows, seeds, strict=True)])
