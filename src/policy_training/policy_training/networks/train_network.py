"""Builds a Patch Policy or IRIS policy directory from a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate.utils import broadcast_object_list

from episode_io.dataset import Episode
from policy_core.errors import UnderstudyError
from policy_models.encoders.config import EncoderConfig
from policy_models.metadata import Preset
from policy_models.networks.build import build_network
from policy_models.networks.config import NetworkConfig
from policy_models.networks.network import Network
from policy_models.networks.storage import pack_inputs, write_network
from policy_training.calibration import calibrate_policy
from policy_training.data.feature_cache import FeatureCache, FeatureSource
from policy_training.data.split import DatasetSplit
from policy_training.networks.data_module import ActionDataModule
from policy_training.networks.keypoint_learning import KeypointLearningConfig, learn_keypoints
from policy_training.networks.presets import NetworkTrainingConfig
from policy_training.networks.regularity import compute_regularity
from policy_training.networks.windows import WindowDataset
from policy_training.policy_edits import create_policy_directory
from policy_training.progress_fitting import load_recorded_features, write_progress_estimator
from policy_training.trainer.run import TrainingRun, start_run

_SAMPLE_COUNT = 24


class FittedNetwork(NamedTuple):
    config: NetworkConfig
    encoder: EncoderConfig | None
    features: FeatureSource | None


def train_network(
    split: DatasetSplit, output_directory: Path, config: NetworkTrainingConfig, overwrite: bool = False
) -> dict[str, Any]:
    """Write a calibrated policy. Returns entries for the command's result, or {} in all but the main process."""
    if not config.architecture.uses_state:
        if not split.cameras:
            raise UnderstudyError("This variant does not take the joint state, so with --no-images it has no input")
        split.require_no_sensors("A variant without the joint state")
    if not split.cameras:
        changes = {"uses_goal": False, "uses_goal_difference": False}
        config = replace(config, architecture=config.architecture.model_copy(update=changes), augmentation_count=0)
    staging = create_policy_directory(output_directory, split.dataset.root, overwrite)
    with start_run(split, output_directory, staging, config.is_reference and config.reduced_precision) as run:
        network = fit_network(run, config, split.training)
        if run.accelerator.is_main_process:
            preset: Preset = "reference" if config.is_reference else "small"
            split.create_metadata(
                config.family,
                preset,
                encoder=network.encoder,
                network=network.config,
                estimates_progress=write_network_progress(run, config, network.features),
            ).save(run.staging_directory)
            run.summary |= calibrate_policy(run.staging_directory, split, config.reduced_precision)
    return run.summary


def write_network_progress(run: TrainingRun, config: NetworkTrainingConfig, source: FeatureSource | None) -> bool:
    """`write_progress_estimator` for the training episodes."""
    episodes = run.split.training
    stride = config.get_stride(run.split)
    features = load_recorded_features(source, episodes, stride)
    return write_progress_estimator(run.staging_directory, episodes, features, stride, config.architecture.uses_goal)


def fit_network(run: TrainingRun, config: NetworkTrainingConfig, episodes: list[Episode]) -> FittedNetwork:
    """Train on `episodes`, and store the network and its encoder in the staging directory."""
    split = run.split
    encoder, features = _create_encoder(run, config, episodes, config.get_stride(split))
    with run.accelerator.local_main_process_first():
        training = create_windows(split, config, features, episodes, config.augmentation_count)
        validation = create_windows(split, config, features, split.validation) if split.validation else None
    relative = [config.uses_relative_actions and is_relative for is_relative in split.get_relative_joints()]
    network_config = training.create_network_config(config.architecture, relative)
    torch.manual_seed(config.trainer.seed)
    network = build_network(network_config)
    training.initialize_network(network)
    fit_head(run, config, network, training, validation, encoder)
    return FittedNetwork(network_config, encoder, features)


def create_windows(
    split: DatasetSplit,
    config: NetworkTrainingConfig,
    features: FeatureSource | None,
    episodes: list[Episode],
    augmentation_count: int = 0,
) -> WindowDataset:
    stride = config.get_stride(split)
    indices = range(1 + augmentation_count)
    copies = [features.get_features(episodes, stride, index) for index in indices] if features else None
    return WindowDataset(episodes, copies, stride, split.read_sensor_values(episodes))


def fit_head(
    run: TrainingRun,
    config: NetworkTrainingConfig,
    network: Network,
    training: WindowDataset,
    validation: WindowDataset | None,
    checkpoint_key: object,
) -> None:
    """Train `network` on cached features, and store it. A checkpoint is resumed only with the same `checkpoint_key`."""
    sampling = config.sampling
    if sampling.state_noise:
        sampling = replace(sampling, state_noise=sampling.state_noise * compute_regularity(training, network.config))
    data = ActionDataModule(network, training, validation, sampling)
    best_network = run.fit_model(network, data, config.trainer, config, checkpoint_key)
    if run.accelerator.is_main_process:
        inputs, _ = training.get_batch(network.config, np.linspace(0, len(training) - 1, _SAMPLE_COUNT).astype(int))
        rows = zip(*(tensor.numpy() for tensor in inputs), strict=True)
        noise = np.zeros(network.config.initial_noise_size)
        samples = [pack_inputs(features, goal, state, noise) for features, goal, state in rows]
        write_network(run.staging_directory, best_network, np.array(samples))


def _create_encoder(
    run: TrainingRun, config: NetworkTrainingConfig, episodes: list[Episode], stride: int
) -> tuple[EncoderConfig | None, FeatureSource | None]:
    split = run.split
    if not split.cameras:
        return None, None
    if isinstance(config.encoder, KeypointLearningConfig):
        return learn_keypoints(run, config.encoder, episodes, stride)
    directory = run.staging_directory
    (encoder,) = broadcast_object_list(
        [config.encoder.write_encoder(directory, split) if run.accelerator.is_main_process else None]
    )
    with run.accelerator.local_main_process_first():
        return encoder, FeatureCache.from_policy(directory, encoder, split.cameras, config.reduced_precision)
