"""Runs a torch module on arrays."""

import numpy as np
import torch


@torch.inference_mode()
def run_eagerly(module: torch.nn.Module, values: np.ndarray, uses_bf16: bool = False) -> np.ndarray:
    """Run `module` on the device that holds its parameters. The output is float32."""
    device = next(module.parameters()).device
    with torch.autocast(device.type, torch.bfloat16, enabled=uses_bf16):
        return module(torch.tensor(values, device=device)).float().cpu().numpy()


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Through pinned memory, so that the host does not wait for the kernels that are already queued."""
    if device.type == "cuda" and not tensor.is_cuda:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor
