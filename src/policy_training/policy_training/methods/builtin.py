"""The built-in training methods. They import torch only when they run."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from policy_core.errors import UnderstudyError
from policy_training.data.split import DatasetSplit
from policy_training.methods.interface import TrainingMethod, TrainingOptions

if TYPE_CHECKING:
    from policy_training.networks.presets import NetworkTrainingConfig
    from policy_training.trainer.trainer import TrainerConfig

_TRAINER_FLAGS = "--steps", "--minutes", "--batch", "--learning-rate", "--seed"


def _train_knn(split: DatasetSplit, output_directory: Path, options: TrainingOptions) -> dict[str, Any] | None:
    from policy_training.knn.train_knn import KnnTrainingConfig, train_knn
    from policy_training.networks.presets import create_flow_trainer

    trainer_options = options.steps, options.minutes, options.batch_size, options.learning_rate, options.seed
    has_trainer_flag = any(value is not None for value in trainer_options)
    if has_trainer_flag and (_uses_pretrained_encoder(options) or not split.cameras):
        flags = ", ".join(_TRAINER_FLAGS)
        raise UnderstudyError(f"With --preset reference, --encoder or --no-images, knn_vinn takes none of {flags}")
    config = KnnTrainingConfig(
        is_reference=options.preset == "reference",
        encoder=options.encoder,
        subfolder=options.subfolder,
        neighbor_count=options.neighbor_count,
        reduced_precision=options.reduced_precision,
        trainer=_override_trainer(create_flow_trainer(split, "knn_vinn"), options) if has_trainer_flag else None,
    )
    return train_knn(split, output_directory, config, options.overwrite) or None


def _train_patch_policy(split: DatasetSplit, output_directory: Path, options: TrainingOptions) -> dict[str, Any] | None:
    from policy_training.networks.presets import create_flow_config, create_flow_trainer, create_patch_config

    if options.initial_policy:
        return _continue_network(split, options.initial_policy, output_directory, options)
    if (head := _select_head(options)) == "flow":
        config = create_flow_config(split, _override_trainer(create_flow_trainer(split, "patch_policy"), options))
    else:
        config = _override_frozen_config(create_patch_config(head, options.preset == "reference"), options)
    return _train_network(split, output_directory, options, config)


def _uses_pretrained_encoder(options: TrainingOptions) -> bool:
    return options.preset == "reference" or bool(options.encoder)


def _select_head(options: TrainingOptions) -> Literal["l1", "diffusion", "flow"]:
    if not _uses_pretrained_encoder(options):
        return options.head or "flow"
    if options.head == "flow":
        raise UnderstudyError("--head flow learns its encoder, so it takes no --preset reference or --encoder")
    return options.head or "l1"


def _train_iris(split: DatasetSplit, output_directory: Path, options: TrainingOptions) -> dict[str, Any] | None:
    from policy_training.networks.presets import KEYPOINT_IRIS_TRAINER, create_iris_config, use_learned_keypoints

    if options.initial_policy:
        return _continue_network(split, options.initial_policy, output_directory, options)
    variant = "cvae_full" if options.name == "cvae_act" else options.name
    config = create_iris_config(variant, options.preset == "reference", sum(map(len, split.training)))
    if _uses_pretrained_encoder(options):
        config = _override_frozen_config(config, options)
    else:
        config = use_learned_keypoints(config, split, _override_trainer(KEYPOINT_IRIS_TRAINER, options))
    return _train_network(split, output_directory, options, config)


def _continue_network(
    split: DatasetSplit, directory: Path, output_directory: Path, options: TrainingOptions
) -> dict[str, Any] | None:
    from policy_models.metadata import read_metadata
    from policy_training.networks.continue_network import continue_network, shorten_training
    from policy_training.networks.presets import create_flow_config, find_policy_config

    metadata = read_metadata(directory)
    if metadata.family != ("patch_policy" if options.name == "patch_policy" else "cvae_act"):
        hint = ". `understudy bank add` adds corrections to it" if metadata.knn else ""
        raise UnderstudyError(f"{directory} holds a {metadata.family} policy, not a {options.name}{hint}")
    config = shorten_training(find_policy_config(metadata, split))
    trainer = _override_trainer(config.trainer, options)
    if config.architecture.name == "patch_flow":
        config = replace(create_flow_config(split, trainer), architecture=config.architecture)
    else:
        config = replace(config, trainer=trainer)
    config = _override_caching(config, options)
    return continue_network(split, directory, output_directory, config, options.overwrite) or None


def _train_network(
    split: DatasetSplit, output_directory: Path, options: TrainingOptions, config: "NetworkTrainingConfig"
) -> dict[str, Any] | None:
    from policy_training.networks.train_network import train_network

    return train_network(split, output_directory, _override_caching(config, options), options.overwrite) or None


def _train_encoder(split: DatasetSplit, output_directory: Path, options: TrainingOptions) -> dict[str, Any] | None:
    from policy_training.encoders.train_encoder import create_encoder_config, train_encoder

    config = create_encoder_config(options.preset == "reference", sum(map(len, split.training)))
    config = _override_fields(
        config,
        trainer=_override_trainer(config.trainer, options),
        objective=options.objective,
        is_plain=options.is_plain,
        encoder=options.encoder,
        subfolder=options.subfolder,
    )
    return train_encoder(split, output_directory, config, options.overwrite) or None


def _override_frozen_config(config: "NetworkTrainingConfig", options: TrainingOptions) -> "NetworkTrainingConfig":
    encoder = _override_fields(config.encoder, source=options.encoder, subfolder=options.subfolder)
    return replace(config, encoder=encoder, trainer=_override_trainer(config.trainer, options))


def _override_caching(config: "NetworkTrainingConfig", options: TrainingOptions) -> "NetworkTrainingConfig":
    return _override_fields(
        config, augmentation_count=options.augmentation_count, reduced_precision=options.reduced_precision
    )


def _override_trainer(config: "TrainerConfig", options: TrainingOptions) -> "TrainerConfig":
    return _override_fields(
        config,
        steps=options.steps,
        minutes=options.minutes,
        batch_size=options.batch_size,
        learning_rate=options.learning_rate,
        seed=options.seed,
    )


def _override_fields(config: Any, **values: Any) -> Any:
    """`dataclasses.replace`, for the `values` that are not None."""
    return replace(config, **{name: value for name, value in values.items() if value is not None})


KNN = TrainingMethod(_train_knn, [*_TRAINER_FLAGS, "--neighbours"], supports_sensors=True)
PATCH_POLICY = TrainingMethod(
    _train_patch_policy,
    [*_TRAINER_FLAGS, "--augment", "--head", "--from"],
    uses_validation=lambda options: _select_head(options) != "flow",
    supports_sensors=True,
)
IRIS = TrainingMethod(
    _train_iris,
    [*_TRAINER_FLAGS, "--augment", "--from"],
    uses_validation=_uses_pretrained_encoder,
    supports_sensors=True,
)
ENCODER = TrainingMethod(_train_encoder, [*_TRAINER_FLAGS, "--objective", "--plain"], output_type="encoder")
