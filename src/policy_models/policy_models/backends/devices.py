"""Hardware detection that does not import torch on machines without a GPU."""

import ctypes
import functools


@functools.cache
def has_cuda() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")  # As torch does: `find_library` misses a driver that is only in LD_LIBRARY_PATH.
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


@functools.cache
def has_bf16() -> bool:
    """Whether the GPU, or without one the CPU, supports bf16 natively."""
    if has_cuda():
        import torch

        return torch.cuda.is_bf16_supported(including_emulation=False)
    from policy_models.backends.openvino_runtime import list_native_precisions

    return "bf16" in list_native_precisions()
