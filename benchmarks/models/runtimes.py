"""The ways in which a careful engineer would run a torch module on a CPU, and the fastest of them."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch._inductor.config

from benchmarks.measure import measure_medians
from policy_core.cli.console import log_info
from policy_models.backends.devices import has_bf16
from policy_models.backends.eager import run_eagerly
from policy_models.backends.selection import ModelFunction

EAGER = "eager fp32"
_MIN_COSINE = 0.98
"""To fp32, as for Understudy's own backends."""
# It would run `openssl`, which cannot start with the portable ROS 2's libraries.
torch._inductor.config.cpp_cache_precompile_headers = False


def _create_torch_runner(module: torch.nn.Module, is_compiled: bool, uses_bf16: bool) -> ModelFunction:
    if is_compiled:
        torch._inductor.config.freezing = True  # It folds batch normalization, and prepacks the weights.
        module = torch.compile(module)  # type: ignore[assignment]
    return functools.partial(run_eagerly, module, uses_bf16=uses_bf16)


def _create_onnx_runner(module: torch.nn.Module, example: np.ndarray, uses_int8: bool) -> ModelFunction:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        program = torch.onnx.export(module, (torch.tensor(example),), input_names=["input"], verbose=False)
        assert program
        del (model := program.model_proto).graph.value_info[:]  # The quantizer infers other shapes, and fails on them.
        path.write_bytes(model.SerializeToString())
        if uses_int8:
            quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], per_channel=True)
        session = onnxruntime.InferenceSession(path)
    return lambda values: session.run(None, {"input": values})[0]


def select_runtime(module: torch.nn.Module, example: np.ndarray) -> tuple[str, ModelFunction]:
    """The name and the function of the fastest runtime whose output for `example` is accurate."""

    precision = "bf16" if has_bf16() else "fp32"
    factories: dict[str, Callable[[], ModelFunction]] = {
        EAGER: functools.partial(_create_torch_runner, module, False, False),
        f"eager {precision}": functools.partial(_create_torch_runner, module, False, has_bf16()),
        f"torch.compile {precision}": functools.partial(_create_torch_runner, module, True, has_bf16()),
        "ONNX Runtime fp32": functools.partial(_create_onnx_runner, module, example, False),
        "ONNX Runtime int8": functools.partial(_create_onnx_runner, module, example, True),
    }
    expected = run_eagerly(module, example).ravel()
    results = {}
    for name, create_runner in factories.items():
        run = create_runner()
        output = run(example).ravel()
        cosine = output @ expected / np.linalg.norm(output) / np.linalg.norm(expected)
        (cost,) = measure_medians(lambda _, run=run: run(example), call_count=2)  # type: ignore[misc]
        log_info(f"{type(module).__name__}, {name}: {cost:.1f} ms, cosine {cosine:.4f}")
        if cosine >= _MIN_COSINE:
            results[cost] = name, run
    return results[min(results)]
