"""A policy family and its training method: a linear map from the state and the sensors to the chunk."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from episode_io.dataset import concatenate_actions, concatenate_states
from policy_core.chunk import Observation
from policy_core.control.windows import compute_window_indices
from policy_models.arrays import read_arrays, write_arrays
from policy_models.base import BasePolicy, PolicyInputs
from policy_models.family import PolicyFamily
from policy_training.data.split import DatasetSplit
from policy_training.methods.interface import TrainingMethod, TrainingOptions
from policy_training.policy_edits import create_policy_directory

STEP_COUNT = 10
WEIGHTS_FILE = "linear.safetensors"


class LinearPolicy(BasePolicy):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._weights = read_arrays(directory / WEIGHTS_FILE, "weights")["weights"]

    def reset(self) -> None:
        """It keeps no history."""

    def compute_targets(self, inputs: PolicyInputs, observation: Observation) -> np.ndarray:
        offsets = np.concatenate([inputs.state, inputs.sensor_values, [1]]) @ self._weights
        return inputs.state + offsets.reshape(STEP_COUNT, -1)


class LinearFamily(PolicyFamily):
    def load_policy(self, directory: Path, reduced_precision: bool) -> LinearPolicy:
        return LinearPolicy(directory)


def train_linear(split: DatasetSplit, output_directory: Path, options: TrainingOptions) -> dict[str, Any]:
    episodes = split.training
    states = concatenate_states(episodes)
    lengths = list(map(len, episodes))
    last_frames = np.repeat(np.cumsum(lengths) - 1, lengths)
    indices, _ = compute_window_indices(np.arange(len(states)), last_frames, STEP_COUNT)
    offsets = (concatenate_actions(episodes)[indices] - states[:, None]).reshape(len(states), -1)
    inputs = np.column_stack([states, split.read_sensor_values(episodes), np.ones(len(states))])
    weights = np.linalg.lstsq(inputs, offsets, rcond=1e-4)[0]
    with create_policy_directory(output_directory, split.dataset.root, options.overwrite) as directory:
        write_arrays(directory / WEIGHTS_FILE, {"weights": weights})
        replace(split, cameras={}).create_metadata("linear", options.preset, chunk_steps=STEP_COUNT).save(directory)
    return {"parameters": weights.size}


LINEAR_METHOD = TrainingMethod(train_linear, supports_sensors=True)
