"""The motion in the default key: the chunk that a flow head predicts, which is in one mode of the demonstrations."""

from pathlib import Path

import numpy as np

from policy_models.backends.selection import select_backend
from policy_models.networks.config import NetworkConfig
from policy_models.networks.storage import pack_inputs, read_network


class FlowMotion:
    """The counterpart of `MotionNetwork` for learned keypoints."""

    def __init__(self, policy_directory: Path, config: NetworkConfig) -> None:
        self._config = config
        self._backend = select_backend(read_network(policy_directory, config))

    def compute_components(
        self, features: np.ndarray, states: np.ndarray, sensor_values: np.ndarray, state_deltas: np.ndarray
    ) -> np.ndarray:
        config = self._config
        state_inputs = np.hstack([config.state.normalize_and_clip(states), sensor_values])
        noise = np.zeros(config.initial_noise_size)
        rows = zip(features, state_inputs, strict=True)
        chunks = np.array([self._backend.run(pack_inputs(row, row[0], state, noise)) for row, state in rows])
        knots = chunks.reshape(len(states), -1, states.shape[1])[:, :: config.architecture.knot_stride]
        # The compression separates small motions, as it does in the network's loss.
        parts = np.arcsinh(3 * knots), states - config.state.mean, state_deltas
        return np.hstack([part.reshape(len(states), -1) for part in parts], dtype=np.float32)
