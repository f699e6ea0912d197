"""The batches that a policy's network is trained and validated on."""

from dataclasses import dataclass

import numpy as np
import torch

from policy_models.networks.network import Inputs, Network, Targets, compute_masked_mean
from policy_training.networks.windows import SamplingConfig, WindowDataset

_MAX_VALIDATION_ROWS = 512
_VALIDATION_BATCH_SIZE = 32


@dataclass(frozen=True)
class ActionDataModule:
    """A `DataModule`."""

    network: Network
    training: WindowDataset
    validation: WindowDataset | None
    sampling: SamplingConfig

    def sample_batch(
        self, rng: np.random.Generator, size: int, shard: slice, progress: float
    ) -> tuple[Inputs, Targets]:
        rows = self.training.sample_rows(rng, size, self.sampling)
        network = self.network
        return self.training.get_batch(
            network.config, rows, network.noise_size, self.sampling, rng, shard, network.device
        )

    @torch.no_grad()
    def compute_validation_error(self, model: Network) -> float | None:
        """The mean absolute error of the normalized actions."""
        if not (windows := self.validation):
            return None
        rows = np.arange(0, len(windows), -(-len(windows) // _MAX_VALIDATION_ROWS))
        error_sum = 0.0
        for batch_rows in np.array_split(rows, -(-len(rows) // _VALIDATION_BATCH_SIZE)):
            inputs, targets = windows.get_batch(model.config, batch_rows, device=model.device)
            error = compute_masked_mean((model.predict(inputs) - targets.actions).abs(), targets.is_valid)
            error_sum += len(batch_rows) * float(error)
        return error_sum / len(rows)
