"""A policy's network on disk: its weights, and sample inputs for calibrating and validating backends."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.files.cache import hash_files
from policy_models.arrays import read_arrays, write_arrays
from policy_models.backends.artifact import ModelArtifact, read_samples, write_samples
from policy_models.networks.config import NetworkConfig

if TYPE_CHECKING:
    from policy_models.networks.network import Network

_WEIGHTS_FILE = "network.safetensors"
_SAMPLES_FILE = "network_samples.safetensors"
_MAX_FP32_ONLY_PARAMETERS = 3_000_000
"""A network up to this size gains nothing from a reduced precision."""
_STORED_PREFIXES = {
    "feature_mean": "feature_mean",
    "feature_scale": "feature_scale",
    "vision_projection": "vision",
    "patch_projection": "patches",
    "state_projection": "state",
    "latent_projection": "latent",
    "position_embedding": "positions",
    "fusion": "fuse",
    "encoder": "encoder",
    "queries": "queries",
    "decoder": "decoder",
    "posterior": "posterior",
    "trunk": "trunk",
    "readout": "readout",
    "head": "head",
    "denoiser": "denoiser",
    "initial_noise": "first_noise",
    "knot_mean": "knot_mean",
    "knot_scale": "knot_scale",
    "sample_projection": "sample",
}
"""The first component of the stored keys, for every attribute of a network that holds tensors."""


def _get_stored_key(state_dict_key: str) -> str:
    attribute, separator, suffix = state_dict_key.partition(".")
    return _STORED_PREFIXES[attribute] + separator + suffix


def pack_inputs(features: np.ndarray, goal: np.ndarray, state: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """One observation's `Inputs` and (initial_noise_size,) `noise`, as the vector that `Network.forward` takes."""
    return np.concatenate([features.ravel(), goal.ravel(), state.ravel(), noise], dtype=np.float32)


def write_network(policy_directory: Path, network: "Network", samples: np.ndarray) -> None:
    """Move `network` to the CPU and store it. Every row of `samples` is a result of `pack_inputs`."""
    network = network.cpu().eval()
    weights = {_get_stored_key(key): tensor.numpy() for key, tensor in network.state_dict().items()}
    write_arrays(policy_directory / _WEIGHTS_FILE, weights)
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    write_samples(policy_directory / _SAMPLES_FILE, network, samples, parameter_count > _MAX_FP32_ONLY_PARAMETERS)


def read_network(policy_directory: Path, config: NetworkConfig) -> ModelArtifact:
    """The weights are loaded, and torch is imported, only on demand."""
    weights_path = policy_directory / _WEIGHTS_FILE

    def load_module() -> "Network":
        import torch

        from policy_models.networks.build import build_network

        network = build_network(config)
        keys = {_get_stored_key(key): key for key in network.state_dict()}
        weights = read_arrays(weights_path)
        try:
            network.load_state_dict({keys[stored_key]: torch.tensor(array) for stored_key, array in weights.items()})
        except (KeyError, RuntimeError):
            raise UnderstudyError(f"{weights_path} does not match its policy.json") from None
        return network

    samples = read_samples(policy_directory / _SAMPLES_FILE)
    cache_key = f"{config.model_dump_json()} {hash_files([weights_path])}"
    return ModelArtifact(cache_key, load_module, *samples, is_fp32_only=samples[2] is None)
