"""Runs a model on a GPU."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from policy_models.backends.artifact import ModelArtifact

BATCH_ROWS = 32


class DeviceRunner:
    def __init__(self, artifact: ModelArtifact, device: str, uses_bf16: bool) -> None:
        # Not `artifact.module`, which other backends use on the CPU.
        self._module = artifact.load_module().eval().to(device)
        self._device = torch.device(device)
        self._uses_bf16 = uses_bf16

    @torch.inference_mode()
    def __call__(self, values: np.ndarray) -> np.ndarray:
        output = self._run_module(torch.tensor(values, device=self._device))
        # A copy to pinned memory is several times as fast.
        return torch.empty(output.shape, pin_memory=output.is_cuda).copy_(output).numpy()

    def _run_module(self, values: torch.Tensor) -> torch.Tensor:
        # By default, cuDNN computes fp32 convolutions in TF32, with a 10-bit mantissa.
        with (
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
            torch.autocast(self._device.type, torch.bfloat16, enabled=self._uses_bf16),
        ):
            return self._module(values).float()


def encode_in_batches(encode: Callable[[np.ndarray], np.ndarray], rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield float16 (cameras, tokens, channels) for every (cameras, height, width, 3) row."""
    for batch in itertools.batched(rows, BATCH_ROWS):
        # NumPy's conversion to float16 would take longer than the encoder.
        features = torch.from_numpy(encode(np.concatenate(batch))).half()
        yield from np.split(features.numpy(), len(batch))
