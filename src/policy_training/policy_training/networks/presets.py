"""Every network at its published size, `reference`, and at a `small` size that trains on two CPU cores."""

import statistics
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from episode_io.media.frames import compute_stride, count_rows
from policy_models.encoders.similarity import RESNET18
from policy_models.metadata import PolicyMetadata
from policy_models.networks.config import ArchitectureConfig
from policy_training.data.backbone import DINOV2, TRUNCATABLE_RESNET, BackboneConfig
from policy_training.data.split import DatasetSplit
from policy_training.networks.keypoint_learning import KeypointLearningConfig
from policy_training.networks.windows import SamplingConfig
from policy_training.trainer.trainer import TrainerConfig

_RESNET34 = "timm/resnet34.a1_in1k"
_IRIS_EPOCHS = 100
_IRIS_BATCH_SIZE = 64
_IRIS_STEPS = 15
_KNOT_COUNT = 16
_KNOT_RATE = 10
"""Hz, unless a typical episode would then have fewer than `_MIN_KNOTS_PER_EPISODE`."""
_MIN_KNOTS_PER_EPISODE = 64
_KEYPOINT_BATCH_SIZE = 64
_KEYPOINT_TIME_FRACTION = 0.7
_MAX_FLOW_STEPS = {"patch_policy": 14_000, "knn_vinn": 5000}
_MAX_FLOW_STEPS_PER_ROW = 3
KEYPOINT_IRIS_TRAINER = TrainerConfig(3000, _IRIS_BATCH_SIZE, 2e-3, uses_cosine_schedule=True)


@dataclass(frozen=True)
class NetworkTrainingConfig:
    family: Literal["patch_policy", "cvae_act"]
    is_reference: bool
    architecture: ArchitectureConfig
    encoder: BackboneConfig | KeypointLearningConfig
    trainer: TrainerConfig
    uses_relative_actions: bool = True
    """Whether it predicts offsets from the observed state, for every joint except grippers."""
    rows_per_second: float | None = None
    """The rate at which frames are encoded. None takes every frame."""
    sampling: SamplingConfig = field(default_factory=SamplingConfig)
    augmentation_count: int = 0
    """The number of augmented copies of the features to cache."""
    reduced_precision: bool = True

    def get_stride(self, split: DatasetSplit) -> int:
        """The frames between two rows of features."""
        return compute_stride(split.dataset.fps, self.rows_per_second) if split.cameras else 1


def _compute_knot_stride(split: DatasetSplit) -> int:
    median_length = statistics.median(map(len, split.training))
    return min(compute_stride(split.dataset.fps, _KNOT_RATE), max(int(median_length / _MIN_KNOTS_PER_EPISODE), 1))


def create_flow_trainer(split: DatasetSplit, family: Literal["patch_policy", "knn_vinn"]) -> TrainerConfig:
    row_count = count_rows(split.training, _compute_knot_stride(split))
    steps = min(_MAX_FLOW_STEPS[family], _MAX_FLOW_STEPS_PER_ROW * row_count)
    return TrainerConfig(steps, 256, 2e-3, uses_cosine_schedule=True)


def _create_keypoint_config(
    split: DatasetSplit, trainer: TrainerConfig
) -> tuple[KeypointLearningConfig, TrainerConfig]:
    """The first stage for a head that has `trainer`, and the head's trainer with the remaining minutes."""
    stride = _compute_knot_stride(split)
    steps = (_KNOT_COUNT - 1) * stride + 1
    architecture = ArchitectureConfig(name="patch_flow", steps=steps, width=128, layers=2, knot_stride=stride)
    keypoint_minutes = trainer.minutes and trainer.minutes * _KEYPOINT_TIME_FRACTION * bool(split.cameras)
    keypoint_trainer = replace(
        trainer,
        steps=-(-trainer.steps // max(len(split.cameras), 1)),
        batch_size=min(trainer.batch_size, _KEYPOINT_BATCH_SIZE),
        minutes=keypoint_minutes,
    )
    head_trainer = replace(trainer, minutes=trainer.minutes and trainer.minutes - (keypoint_minutes or 0))
    return KeypointLearningConfig(architecture, keypoint_trainer), head_trainer


def use_learned_keypoints(
    config: NetworkTrainingConfig, split: DatasetSplit, trainer: TrainerConfig = KEYPOINT_IRIS_TRAINER
) -> NetworkTrainingConfig:
    """Replace the pretrained encoder of a small IRIS network. Keypoints determine the camera's pose more exactly."""
    encoder, trainer = _create_keypoint_config(split, trainer)
    return replace(
        config,
        encoder=replace(
            encoder, trainer=replace(encoder.trainer, steps=encoder.trainer.steps * 3 // 2), regresses_state=True
        ),
        trainer=trainer,
        sampling=replace(config.sampling, feature_dropout=0.0),
        augmentation_count=3,
    )


def create_flow_config(
    split: DatasetSplit, trainer: TrainerConfig, has_regularization: bool = True
) -> NetworkTrainingConfig:
    """Learned keypoints and a flow head. The arguments are the head's, and the keypoints' trainer is derived."""
    encoder, trainer = _create_keypoint_config(split, trainer)
    return NetworkTrainingConfig(
        "patch_policy",
        False,
        encoder.architecture.model_copy(update={"dropout": 0.1 * has_regularization}),
        encoder,
        trainer,
        rows_per_second=split.dataset.fps / encoder.architecture.knot_stride,
        # The last corrections decide success, and a demonstration spends few frames on them.
        sampling=SamplingConfig(final_phase_weight=3, state_noise=0.1 * has_regularization),
        augmentation_count=7,
    )


def create_patch_config(head: Literal["l1", "diffusion"], is_reference: bool) -> NetworkTrainingConfig:
    name: Any = f"patch_{head}"
    if is_reference:
        return NetworkTrainingConfig(
            "patch_policy",
            is_reference,
            ArchitectureConfig(name=name, steps=50, width=512, layers=8, heads=8, feed_forward=2048),
            BackboneConfig(DINOV2, "grid"),
            TrainerConfig(30_000, 64, 1e-4, uses_cosine_schedule=True),
        )
    # For the same CPU time, a narrow trunk with a readout of all tokens reaches a lower error than a wide one.
    return NetworkTrainingConfig(
        "patch_policy",
        is_reference,
        ArchitectureConfig(name=name, steps=50, width=32, layers=1, feed_forward=64, readout=256),
        BackboneConfig(TRUNCATABLE_RESNET, "grid", 7, depth_fraction=0.5, dither_std=10),
        TrainerConfig(18_000, 32, 1.5e-3, uses_cosine_schedule=True),
        rows_per_second=10,
        sampling=SamplingConfig(feature_dropout=0.1),
    )


def create_iris_config(variant: str, is_reference: bool, frame_count: int) -> NetworkTrainingConfig:
    """`variant` is a name such as cvae_full. `frame_count` is the number of training frames."""
    architecture = _create_iris_architecture(variant, is_reference)
    if is_reference:
        is_mlp = architecture.name == "vanilla_bc"
        steps = -(-_IRIS_EPOCHS * frame_count // _IRIS_BATCH_SIZE)
        return NetworkTrainingConfig(
            "cvae_act",
            is_reference,
            architecture,
            BackboneConfig(_RESNET34, "mean") if is_mlp else BackboneConfig(RESNET18, "keypoints"),
            TrainerConfig(steps, _IRIS_BATCH_SIZE, 1e-4, uses_cosine_schedule=False),
            uses_relative_actions=False,
        )
    # A grid of early features determines the camera's pose with half the error of the last stage's keypoints.
    return NetworkTrainingConfig(
        "cvae_act",
        is_reference,
        architecture,
        BackboneConfig(TRUNCATABLE_RESNET, "grid", 4, depth_fraction=0.5, dither_std=10),
        TrainerConfig(6000, _IRIS_BATCH_SIZE, 1e-3, uses_cosine_schedule=True),
        rows_per_second=10,
        sampling=SamplingConfig(
            goal_relabel_probability=0.7, history_dropout=0.7, feature_dropout=0.1, final_phase_weight=3
        ),
    )


def find_policy_config(metadata: PolicyMetadata, split: DatasetSplit) -> NetworkTrainingConfig:
    """The preset for a trained network's architecture and type of encoder."""
    assert metadata.network
    architecture = metadata.network.architecture
    is_reference = metadata.preset == "reference"
    if architecture.name == "patch_flow":
        config = create_flow_config(split, create_flow_trainer(split, "patch_policy"))
    elif metadata.family == "patch_policy":
        config = create_patch_config("l1", is_reference)
    else:
        config = create_iris_config(f"{architecture.name}_full", is_reference, sum(map(len, split.training)))
        if metadata.encoder and metadata.encoder.pooling == "learned_keypoints":
            config = use_learned_keypoints(config, split)
    return replace(config, architecture=architecture)


def _create_iris_architecture(variant: str, is_reference: bool) -> ArchitectureConfig:
    name, _, inputs = variant.rpartition("_")
    fields: dict[str, Any] = {"name": name, "uses_goal": inputs != "rgb", "uses_state": inputs == "full"}
    if name == "vanilla_bc":
        # The published single step is already past when it reaches the robot.
        return ArchitectureConfig(**fields, steps=1 if is_reference else _IRIS_STEPS, width=512, layers=2)
    fields |= {"history": 8, "steps": _IRIS_STEPS}
    if is_reference:
        return ArchitectureConfig(**fields, width=256, layers=4, heads=8, feed_forward=1024)
    return ArchitectureConfig(
        **fields, width=96, layers=1, heads=4, feed_forward=256, uses_goal_difference=fields["uses_goal"]
    )
