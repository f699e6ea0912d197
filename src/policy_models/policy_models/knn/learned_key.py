"""The default kNN key: the motion that a small network predicts, with the sensors, the state and its deltas."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from policy_models.arrays import get_field_values, get_stored_arrays, read_arrays, write_arrays
from policy_models.knn.flow_motion import FlowMotion
from policy_models.metadata import PolicyMetadata

_KEY_FILE = "key.safetensors"
_PROJECTION_KEY = "mixture"
_SENSOR_KEY = "sensors"
_NETWORK_KEYS = {
    "feature_mean": "feature_mean",
    "feature_scale": "feature_scale",
    "state_mean": "state_mean",
    "state_scale": "state_scale",
    "token_input_weight": "token_1",
    "token_output_weight": "token_2",
    "image_bottleneck_weight": "seen",
    "image_weight": "sight",
    "state_weight": "joints",
    "hidden_weight": "hidden",
    "output_weight": "motion",
    "token_bias": "token_bias",
    "input_bias": "bias_1",
    "hidden_bias": "bias_2",
}
"""The stored key of every field of `MotionNetwork` but `sensor_weight`."""


def _apply_activation(values: Any) -> Any:
    """An algebraic approximation of GELU, which NumPy and torch both evaluate."""
    return values * (0.5 + 0.5 * values / (1 + values * values) ** 0.5)


@dataclass(frozen=True)
class MotionNetwork:
    """A per-token MLP followed by a two-layer MLP. Its fields are tensors in training, and arrays at run time."""

    feature_mean: Any
    feature_scale: Any
    state_mean: Any
    state_scale: Any
    token_input_weight: Any
    token_output_weight: Any
    image_bottleneck_weight: Any
    image_weight: Any
    state_weight: Any
    hidden_weight: Any
    output_weight: Any
    token_bias: Any
    input_bias: Any
    hidden_bias: Any
    sensor_weight: Any = None
    """None for a policy without sensors."""

    def predict_motion(self, features: Any, states: Any, sensor_values: Any) -> Any:
        """(rows, motion width), from (rows, cameras, tokens, channels), (rows, joints) and (rows, sensor size)."""
        tokens = (features - self.feature_mean) / self.feature_scale @ self.token_input_weight + self.token_bias
        tokens = tokens.clip(min=0) @ self.token_output_weight
        image_code = tokens.reshape(len(states), len(self.image_bottleneck_weight)) @ self.image_bottleneck_weight
        state_term = (states - self.state_mean) / self.state_scale @ self.state_weight
        hidden = image_code @ self.image_weight + state_term + self.input_bias
        if self.sensor_weight is not None:
            hidden = hidden + sensor_values @ self.sensor_weight
        hidden = _apply_activation(hidden)
        return _apply_activation(hidden @ self.hidden_weight + self.hidden_bias) @ self.output_weight

    def compute_components(
        self, features: np.ndarray, states: np.ndarray, sensor_values: np.ndarray, state_deltas: np.ndarray
    ) -> np.ndarray:
        """(rows, components) the predicted motion, the centered state and the (rows, lags, joints) `state_deltas`."""
        states = states.astype(np.float32)
        motion = self.predict_motion(features.astype(np.float32), states, sensor_values)
        return np.hstack([motion, states - self.state_mean, state_deltas.reshape(len(states), -1)], dtype=np.float32)


@dataclass(frozen=True)
class LearnedKey:
    network: MotionNetwork | FlowMotion
    projection: np.ndarray
    """(sensor size + components, width)"""

    def compute_keys(
        self, features: np.ndarray, states: np.ndarray, sensor_values: np.ndarray, state_deltas: np.ndarray
    ) -> np.ndarray:
        """(rows, width), from the arguments of `MotionNetwork.compute_components`."""
        components = self.network.compute_components(features, states, sensor_values, state_deltas)
        return np.hstack([sensor_values, components], dtype=np.float32) @ self.projection

    def save(self, directory: Path) -> None:
        """A `FlowMotion` is already stored, as the policy's network."""
        arrays = {_PROJECTION_KEY: self.projection}
        if isinstance(self.network, MotionNetwork):
            arrays |= get_stored_arrays(self.network, _NETWORK_KEYS)
            if self.network.sensor_weight is not None:
                arrays[_SENSOR_KEY] = self.network.sensor_weight
        write_arrays(directory / _KEY_FILE, arrays)


def load_learned_key(directory: Path, metadata: PolicyMetadata) -> LearnedKey | None:
    """None for a policy with CLS keys."""
    if not metadata.knn or metadata.knn.key_type != "learned":
        return None
    if metadata.knn.flow:
        projection = read_arrays(directory / _KEY_FILE, _PROJECTION_KEY)[_PROJECTION_KEY]
        return LearnedKey(FlowMotion(directory, metadata.knn.flow), projection)
    sensor_keys = [_SENSOR_KEY] if metadata.features else []
    arrays = read_arrays(directory / _KEY_FILE, _PROJECTION_KEY, *_NETWORK_KEYS.values(), *sensor_keys)
    network = MotionNetwork(**get_field_values(arrays, _NETWORK_KEYS), sensor_weight=arrays.get(_SENSOR_KEY))
    return LearnedKey(network, arrays[_PROJECTION_KEY])
