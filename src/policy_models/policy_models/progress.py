"""Estimates from one observation how far the task has progressed, by regression on the demonstrations' timing."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from policy_core.chunk import Progress
from policy_models.arrays import get_field_values, get_stored_arrays, read_arrays, write_arrays

_PROGRESS_FILE = "progress.safetensors"
_MAX_IMAGE_VALUES = 16_384
_STORED_KEYS = {
    "mean": "mean",
    "scale": "scale",
    "input_layer": "input",
    "hidden_layer": "hidden",
    "output_layer": "output",
}


def create_progress_inputs(features: np.ndarray, goal_features: np.ndarray | None, states: np.ndarray) -> np.ndarray:
    """(rows, inputs) from (rows, cameras, tokens, channels), the goal's (rows, tokens, channels) and (rows, joints)."""
    token_stride = math.prod(features.shape[1:]) // _MAX_IMAGE_VALUES + 1
    features = features[:, :, ::token_stride].astype(np.float32)
    if goal_features is not None:  # Only the distance from the goal shows the progress toward it.
        features = np.abs(features[:, 0] - goal_features[:, ::token_stride])
    return np.hstack([features.reshape(len(states), -1), states], dtype=np.float32)


@dataclass(frozen=True)
class ProgressEstimator:
    """A multilayer perceptron. Every layer is (inputs + 1, outputs), with the biases in its last row."""

    mean: np.ndarray
    scale: np.ndarray
    input_layer: np.ndarray
    hidden_layer: np.ndarray
    output_layer: np.ndarray

    def compute_outputs[Array: np.ndarray](self, inputs: Array) -> Array:
        """(rows, 2): the fields of `Progress`. In training, the fields and `inputs` are torch tensors."""
        values = (inputs - self.mean) / self.scale
        for layer in self.input_layer, self.hidden_layer:
            values = (values @ layer[:-1] + layer[-1]).clip(min=0)
        return values @ self.output_layer[:-1] + self.output_layer[-1]

    def estimate_progress(self, inputs: np.ndarray) -> Progress:
        """From one row of `create_progress_inputs`."""
        fraction, remaining_time = self.compute_outputs(inputs).ravel().tolist()
        return Progress(min(max(fraction, 0), 1), max(remaining_time, 0))

    def save(self, directory: Path) -> None:
        write_arrays(directory / _PROGRESS_FILE, get_stored_arrays(self, _STORED_KEYS))

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(**get_field_values(read_arrays(directory / _PROGRESS_FILE, *_STORED_KEYS.values()), _STORED_KEYS))
