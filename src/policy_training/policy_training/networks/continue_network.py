"""`train --from`: trains a policy's network further, on its dataset with new corrections."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from episode_io.dataset import concatenate_actions
from policy_core.errors import UnderstudyError
from policy_models.anomaly.detector import SceneAnomalyDetector
from policy_models.encoders.storage import read_encoder
from policy_models.metadata import PolicyMetadata, compute_action_range, read_metadata
from policy_models.networks.flow import PatchFlow
from policy_models.networks.network import Network
from policy_models.networks.storage import read_network
from policy_training.anomaly.scene_fitting import extend_detector
from policy_training.calibration import calibrate_precisions
from policy_training.data.feature_cache import FeatureCache, FeatureSource
from policy_training.data.split import DatasetSplit
from policy_training.networks.keypoint_learning import KeypointFeatures, KeypointLearningConfig, continue_keypoints
from policy_training.networks.presets import NetworkTrainingConfig
from policy_training.networks.train_network import create_windows, fit_head, write_network_progress
from policy_training.policy_edits import edit_policy
from policy_training.trainer.run import TrainingRun, start_run
from policy_training.trainer.trainer import CURVES_DIRECTORY


def continue_network(
    split: DatasetSplit, directory: Path, output_directory: Path, config: NetworkTrainingConfig, overwrite: bool
) -> dict[str, Any]:
    """`split` is from `DatasetSplit.from_policy`. Returns entries for the command's result, as `train_network` does."""
    metadata = read_metadata(directory)
    assert metadata.network
    is_in_place = output_directory.resolve() == directory.resolve()
    if is_in_place and not overwrite:
        raise UnderstudyError(f"{output_directory} exists. Choose another path, or pass --overwrite")
    staging = edit_policy(directory, None if is_in_place else output_directory, overwrite)
    with start_run(split, output_directory, staging, config.is_reference and config.reduced_precision) as run:
        staging_directory = run.staging_directory
        artifact = read_network(staging_directory, metadata.network)
        network = artifact.load_module().train()
        metadata, features = _continue_encoder(run, metadata, config, network, artifact.cache_key)
        with run.accelerator.local_main_process_first():
            windows = create_windows(split, config, features, split.training, config.augmentation_count)
        if run.accelerator.is_main_process:
            shutil.rmtree(staging_directory / CURVES_DIRECTORY, ignore_errors=True)
        # No validation: the old demonstrations would select a checkpoint that has not learned the corrections.
        fit_head(run, config, network, windows, None, artifact.cache_key)
        if run.accelerator.is_main_process:
            if metadata.estimates_progress:
                write_network_progress(run, config, features)
            run.summary |= _add_episodes(staging_directory, metadata, split)
            run.summary |= calibrate_precisions(staging_directory, split, config.reduced_precision)
    return run.summary


def shorten_training(config: NetworkTrainingConfig) -> NetworkTrainingConfig:
    """The default schedule for continuing a network that `config` trained."""
    trainer = config.trainer
    return replace(
        config, trainer=replace(trainer, steps=-(-trainer.steps // 4), learning_rate=trainer.learning_rate / 2)
    )


def _continue_encoder(
    run: TrainingRun, metadata: PolicyMetadata, config: NetworkTrainingConfig, network: Network, key: str
) -> tuple[PolicyMetadata, FeatureSource | None]:
    """Only the keypoints of a flow head are trained further. They have seen too few scenes to describe a new one."""
    directory = run.staging_directory
    if not metadata.encoder or not isinstance(config.encoder, KeypointLearningConfig):
        with run.accelerator.local_main_process_first():
            cache = FeatureCache.from_policy(directory, metadata.encoder, metadata.cameras, config.reduced_precision)
        return metadata, cache
    encoder = read_encoder(directory, metadata.encoder).load_module()
    if not isinstance(network, PatchFlow):
        return metadata, KeypointFeatures(encoder.requires_grad_(False), metadata.cameras, config.encoder.max_shift)
    encoder_config, features = continue_keypoints(
        run, config.encoder, network, encoder.requires_grad_().train(), config.get_stride(run.split), key
    )
    return metadata.model_copy(update={"encoder": encoder_config}), features


def _add_episodes(directory: Path, metadata: PolicyMetadata, split: DatasetSplit) -> dict[str, int]:
    """Record the new training episodes in the metadata and the detector."""
    episodes = [episode for episode in split.training if episode.fingerprint not in metadata.trained_on]
    if metadata.has_anomaly_detector and episodes:
        extend_detector(SceneAnomalyDetector.load(directory), episodes, metadata.cameras).save(directory)
    changes = {
        "trained_on": metadata.trained_on + [episode.fingerprint for episode in episodes],
        "action_range": compute_action_range(concatenate_actions(split.training)),
        "precision_results": {},  # They were measured with the previous weights.
        "is_simulated": metadata.is_simulated or split.dataset.is_simulated,
    }
    metadata.model_copy(update=changes).save(directory)
    return {"new_episodes": len(episodes)}
