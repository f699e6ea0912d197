"""The baselines: every method as it is usually written. Each frame is encoded once, in the fastest runtime."""

from collections import deque
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import torch
import transformers

from benchmarks.models.runtimes import select_runtime
from policy_core.chunk import Observation
from policy_core.sensors.images import preprocess_image
from policy_models.encoders.model import compute_spatial_softmax
from policy_models.knn.bank import Bank, compute_cls_key
from policy_models.metadata import read_metadata
from policy_models.networks.network import Inputs
from policy_models.networks.storage import pack_inputs, read_network
from policy_models.stepper import get_horizon

_NEIGHBOR_COUNT = 32
_HNSW_SEARCH_WIDTH = 64


class BaselineEncoder(torch.nn.Module):
    def __init__(self, policy_directory: Path) -> None:
        super().__init__()
        encoder = read_metadata(policy_directory).encoder
        assert encoder
        self._pooling = encoder.pooling
        self._backbone = transformers.AutoModel.from_pretrained(policy_directory / "encoder")
        self._mean = torch.tensor([0.485, 0.456, 0.406])
        self._std = torch.tensor([0.229, 0.224, 0.225])
        self.eval()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """uint8 (images, 224, 224, 3) to (images, tokens, channels)."""
        features = self._backbone(((images / 255 - self._mean) / self._std).permute(0, 3, 1, 2)).last_hidden_state
        if self._pooling == "keypoints":
            return compute_spatial_softmax(features)[:, None]
        return features[:, :1] if self._pooling == "cls" else features[:, 1:]


class BaselineHead(torch.nn.Module):
    """The policy's network. Patch Policy's last layer, too, runs on every token, as in the published code."""

    def __init__(self, policy_directory: Path) -> None:
        super().__init__()
        config = read_metadata(policy_directory).network
        assert config
        self.network: Any = read_network(policy_directory, config).module
        self.eval()

    def predict_chunks(self, inputs: Inputs) -> torch.Tensor:
        network = self.network
        if network.architecture.uses_goal:
            return network.predict(inputs)
        tokens = network.trunk(network.embed_tokens(inputs))
        return network.head(tokens[:, 0]).unflatten(1, (-1, network.joint_count))

    def forward(self, packed: torch.Tensor) -> torch.Tensor:
        return self.predict_chunks(self.network.unpack_inputs(packed))


class BaselinePolicy:
    def __init__(self, policy_directory: Path, example: Observation) -> None:
        self.metadata = read_metadata(policy_directory)
        self.name, self._encode = select_runtime(BaselineEncoder(policy_directory), _preprocess_images(example))

    def predict(self, observation: Observation) -> np.ndarray:
        raise NotImplementedError


class BaselineKnn(BaselinePolicy):
    def __init__(self, policy_directory: Path, example: Observation) -> None:
        super().__init__(policy_directory, example)
        self.name += ", FAISS HNSW"
        self._bank = Bank.load(policy_directory, self.metadata)
        self._index = faiss.IndexHNSWFlat(self._bank.keys.shape[1], 32)
        self._index.add(self._bank.keys)
        self._index.hnsw.efSearch = _HNSW_SEARCH_WIDTH

    def predict(self, observation: Observation) -> np.ndarray:
        key = compute_cls_key(self._encode(_preprocess_images(observation)))
        (squared_distances,), (rows,) = self._index.search(key[None], _NEIGHBOR_COUNT)
        weights = np.exp(-np.sqrt(squared_distances))
        action_windows = self._bank.get_action_windows(rows, get_horizon(self.metadata, 24), relative=False)
        return np.einsum("i,ijk->jk", weights / weights.sum(), action_windows)


class BaselineNetwork(BaselinePolicy):
    def __init__(self, policy_directory: Path, example: Observation) -> None:
        super().__init__(policy_directory, example)
        assert self.metadata.network
        self._config = self.metadata.network
        self._history = deque[tuple[np.ndarray, np.ndarray]](maxlen=self._config.architecture.history)
        self._goal = np.zeros(self._config.feature_shape[1:], np.float32)
        if example.goal is not None:
            self._goal = self._encode(preprocess_image(example.goal)[None])[0]
        head_name, self._predict_chunk = select_runtime(BaselineHead(policy_directory), self._pack_inputs(example))
        self.name += f", then {head_name}"

    def _pack_inputs(self, observation: Observation) -> np.ndarray:
        row = self._encode(_preprocess_images(observation)), observation.state
        self._history.extend([row] * (1 if self._history else self._history.maxlen or 1))
        features, states = map(np.array, zip(*self._history, strict=True))
        return pack_inputs(features, self._goal, self._config.state.normalize_and_clip(states), np.empty(0))

    def predict(self, observation: Observation) -> np.ndarray:
        chunk = self._predict_chunk(self._pack_inputs(observation))[0]
        return self._config.action.denormalize_values(chunk) + observation.state * self._config.relative


def _preprocess_images(observation: Observation) -> np.ndarray:
    return np.array([preprocess_image(image) for image in observation.images.values()])
