"""Builds a kNN policy directory from a dataset."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from episode_io.media.frames import count_rows
from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_models.knn.bank import Bank
from policy_models.knn.config import KnnConfig
from policy_models.knn.flow_motion import FlowMotion
from policy_models.knn.learned_key import MotionNetwork
from policy_training.calibration import calibrate_policy
from policy_training.data.backbone import DINOV2, TRUNCATABLE_RESNET, BackboneConfig
from policy_training.data.feature_cache import FeatureCache
from policy_training.data.split import DatasetSplit
from policy_training.knn.bank_building import (
    assign_cls_keys,
    create_bank,
    drop_handback_rows,
    get_key_stride,
    load_features,
    write_demonstrations,
)
from policy_training.knn.key_training import KeyInputs, train_motion_network
from policy_training.knn.retrieval_tuning import fit_retrieval
from policy_training.networks.presets import create_flow_config, create_flow_trainer
from policy_training.networks.train_network import FittedNetwork, fit_network
from policy_training.policy_edits import create_policy_directory
from policy_training.progress_fitting import write_progress_estimator
from policy_training.trainer.run import start_run
from policy_training.trainer.trainer import TrainerConfig

_AUGMENTED_COPY_COUNT = 2
_MIN_KEYPOINT_ROWS = 10_000
"""With fewer bank rows, a pretrained encoder is faster to run than keypoints are to learn, and needs less data."""


@dataclass(frozen=True)
class KnnTrainingConfig:
    is_reference: bool = False
    """VINN as published, instead of a learned key with relative actions."""
    encoder: str | None = None
    subfolder: str = ""
    neighbor_count: int | None = None
    reduced_precision: bool = True
    trainer: TrainerConfig | None = None
    """If set, keypoints are learned with it, whatever the dataset's size."""


def train_knn(
    split: DatasetSplit, output_directory: Path, config: KnnTrainingConfig, overwrite: bool = False
) -> dict[str, Any]:
    """Write a calibrated policy. Returns entries for the command's result, or {} in all but the main process."""
    if config.is_reference:
        if not split.cameras:
            raise UnderstudyError("The reference preset's key is its images, so it cannot go with --no-images")
        split.require_no_sensors("The reference preset of knn_vinn")
    staging = create_policy_directory(output_directory, split.dataset.root, overwrite)
    with start_run(split, output_directory, staging) as run:
        directory = run.staging_directory
        network = None
        if _learns_keypoints(split, config):
            episodes = list(itertools.compress(split.training, ~_select_query_episodes(split, has_keypoints=True)))
            trainer = config.trainer or create_flow_trainer(split, "knn_vinn")
            network = fit_network(run, create_flow_config(split, trainer, has_regularization=False), episodes)
        if not run.accelerator.is_main_process:
            return {}
        encoder = network.encoder if network else _get_backbone(config).write_encoder(directory, split)
        cache = (
            None if network else FeatureCache.from_policy(directory, encoder, split.cameras, config.reduced_precision)
        )
        stride = get_key_stride(split.dataset.fps, config.is_reference)
        if network and network.features:
            features = network.features.get_features(split.training, stride)[:, None]
        else:
            features = load_features(cache, split.training, stride, 0 if config.is_reference else _AUGMENTED_COPY_COUNT)
        if config.is_reference:
            bank, knn_config = _build_reference_bank(split, features, config)
        else:
            bank, knn_config = _build_learned_bank(directory, split, features, network, config)
        bank = drop_handback_rows(bank, split.training)
        bank.save(directory)
        demonstrations = write_demonstrations(directory, split.dataset, split.training, split.cameras)
        split.create_metadata(
            "knn_vinn",
            "reference" if config.is_reference else "small",
            encoder=encoder,
            knn=knn_config,
            demonstrations=demonstrations,
            estimates_progress=write_progress_estimator(directory, split.training, features[:, 0], stride, False),
        ).save(directory)
        calibration = calibrate_policy(directory, split, config.reduced_precision)
    return {"bank_rows": len(bank.keys), "neighbours": knn_config.neighbor_count, **calibration}


def _learns_keypoints(split: DatasetSplit, config: KnnTrainingConfig) -> bool:
    if not split.cameras or config.is_reference or config.encoder:
        return False
    row_count = count_rows(split.training, get_key_stride(split.dataset.fps, is_reference=False))
    return bool(config.trainer) or row_count >= _MIN_KEYPOINT_ROWS


def _get_backbone(config: KnnTrainingConfig) -> BackboneConfig:
    if config.is_reference:
        return BackboneConfig(config.encoder or DINOV2, "cls", subfolder=config.subfolder)
    # The features of a backbone's middle layers still encode positions.
    return BackboneConfig(config.encoder or TRUNCATABLE_RESNET, "soft_grid", 7, 0.5, config.subfolder, dither_std=10)


def _select_query_episodes(split: DatasetSplit, has_keypoints: bool) -> np.ndarray:
    """bool, by training episode: those that select the settings. Keypoints are never trained on them, so fewer do."""
    return np.arange(len(split.training)) % (10 if has_keypoints else 5) == 2


def _build_reference_bank(
    split: DatasetSplit, features: np.ndarray, config: KnnTrainingConfig
) -> tuple[Bank, KnnConfig]:
    stride = get_key_stride(split.dataset.fps, is_reference=True)
    knn_config = KnnConfig.create_reference(split.dataset.fps)
    bank = assign_cls_keys(create_bank(split.training, stride, []), features[:, 0])
    return bank, knn_config.model_copy(update={"neighbor_count": config.neighbor_count or knn_config.neighbor_count})


def _build_learned_bank(
    directory: Path,
    split: DatasetSplit,
    features: np.ndarray,
    network: FittedNetwork | None,
    config: KnnTrainingConfig,
) -> tuple[Bank, KnnConfig]:
    """It also writes the key into `directory`. Without `network`, it trains a `MotionNetwork` on `features`."""
    episodes = split.training
    fps = split.dataset.fps
    stride = get_key_stride(fps, is_reference=False)
    knn_config = KnnConfig.create_default(fps).model_copy(update={"flow": network and network.config})
    bank = create_bank(episodes, stride, knn_config.lags)
    inputs = KeyInputs(features, split.read_sensor_values(episodes)[bank.frames])

    def get_motion_network(rows: np.ndarray) -> MotionNetwork | FlowMotion:
        return FlowMotion(directory, network.config) if network else train_motion_network(inputs, bank, rows, episodes)

    log_info("Learning the key")
    is_query_episode = _select_query_episodes(split, bool(network))
    key, keyed_bank, knn_config = fit_retrieval(
        inputs, bank, knn_config, config.neighbor_count, is_query_episode, get_motion_network
    )
    key.save(directory)
    return keyed_bank, knn_config
