"""Policies of the published sizes, trained once for all benchmarks on a few simulated demonstrations."""

import atexit
import functools
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bag_to_episodes.conversion.convert import convert_sources
from benchmarks.models.embeddings import EPISODE_LENGTH, generate_keys
from episode_io.dataset import Dataset
from episode_io.read import read_dataset
from policy_core.chunk import Observation
from policy_core.robot.loader import load_robot
from policy_evaluation.evaluate import iterate_observations
from policy_models.knn.bank import Bank
from policy_models.metadata import BuiltinFamily, read_metadata
from policy_training.data.split import DatasetSplit
from policy_training.knn.train_knn import KnnTrainingConfig, train_knn
from policy_training.networks.presets import NetworkTrainingConfig, create_iris_config, create_patch_config
from policy_training.networks.train_network import train_network
from robot_sim.rollout.record import record_demonstrations

BANK_ROW_COUNT = 110_568
ROBOTS: dict[BuiltinFamily, str] = {"knn_vinn": "hyundai_left", "patch_policy": "hyundai_left", "cvae_act": "iris"}
_EPISODE_COUNT = 12
_HELD_OUT_COUNT = 2


@functools.cache
def _get_temp_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="understudy-bench-")
    atexit.register(shutil.rmtree, directory)
    return Path(directory)


@functools.cache
def _get_dataset(robot_name: str) -> Dataset:
    robot = load_robot(robot_name)
    directory = _get_temp_directory() / robot_name
    record_demonstrations(robot, directory / "bags", _EPISODE_COUNT, first_seed=0, writes_masks=False)
    convert_sources([directory / "bags"], robot, directory / "dataset")
    return read_dataset(directory / "dataset")


def get_split(family: BuiltinFamily) -> DatasetSplit:
    return DatasetSplit.from_dataset(_get_dataset(ROBOTS[family]), _HELD_OUT_COUNT)


def create_training_config(family: BuiltinFamily) -> NetworkTrainingConfig:
    """The `reference` preset, with few steps. That does not change a network's speed."""
    config = create_patch_config("l1", True) if family == "patch_policy" else create_iris_config("cvae_full", True, 1)
    return replace(config, trainer=replace(config.trainer, steps=30, batch_size=4, validation_count=1))


@functools.cache
def get_trained_policy(family: BuiltinFamily) -> Path:
    directory = _get_temp_directory() / family
    if family == "knn_vinn":
        train_knn(get_split(family), directory, KnnTrainingConfig(is_reference=True))
    else:
        train_network(get_split(family), directory, create_training_config(family))
    return directory


def load_trained_bank() -> Bank:
    directory = get_trained_policy("knn_vinn")
    return Bank.load(directory, read_metadata(directory))


@functools.cache
def get_full_size_policy(family: BuiltinFamily) -> Path:
    """The trained policy. kNN's bank is padded with synthetic rows to the published size."""
    if family != "knn_vinn":
        return get_trained_policy(family)
    directory = Path(shutil.copytree(get_trained_policy(family), _get_temp_directory() / "large bank"))
    bank = load_trained_bank()
    rows = np.arange(BANK_ROW_COUNT - len(bank.keys))
    source_rows = rows % len(bank.keys)
    joint_arrays = bank.state_deltas[source_rows], bank.states[source_rows], bank.actions[source_rows]
    keys = generate_keys(bank, len(rows), seed=0)
    bank = bank.append_bank(Bank(keys, rows, rows % EPISODE_LENGTH, *joint_arrays, rows // EPISODE_LENGTH))
    bank.save(directory)
    metadata = read_metadata(directory)
    demonstrations = metadata.demonstrations[:1] * int(bank.episodes[-1] + 1)
    metadata.model_copy(update={"demonstrations": demonstrations}).save(directory)
    return directory


def get_held_out_observations(family: BuiltinFamily) -> list[Observation]:
    """With 640x480 frames and no stamps, so that every call is one step after the previous one."""
    observations = iterate_observations(read_metadata(get_trained_policy(family)), get_split(family).held_out[-1])
    return [replace(observation, stamp=0) for _, observation in observations]
