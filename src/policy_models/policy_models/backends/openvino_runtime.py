"""OpenVINO and NNCF without their usage telemetry. Import them only through this module."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np

# Both libraries send telemetry on import, unless importing this package fails; then they use a stub.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

__all__ = ["compile_for_cpu", "list_native_precisions", "ops", "ov", "quantize_model"]

_CAPABILITIES = {"bf16": "BF16", "f16": "FP16", "f32": "FP32"}


def list_native_precisions() -> list[str]:
    """The floating-point precisions that this CPU supports natively, fastest first."""
    capabilities = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [precision for precision, capability in _CAPABILITIES.items() if capability in capabilities]


def compile_for_cpu(model: Any, precision: str) -> Callable[[np.ndarray], np.ndarray]:
    properties = {
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,  # Pinned threads could not migrate away from the smoother's core.
    }
    if len(os.sched_getaffinity(0)) == 1:
        # With one thread, OpenVINO 2026.5's operator fusion segfaults on Patch Policy's `reference` network.
        properties["SNIPPETS_MODE"] = "DISABLE"
    request = ov.Core().compile_model(model, "CPU", properties).create_infer_request()
    return lambda values: request.infer([values], share_inputs=True)[0]


def quantize_model(model: Any, calibration_inputs: np.ndarray, is_transformer: bool) -> Any:
    """The model with 8-bit weights and activations. `calibration_inputs` has one model input per row."""
    # NNCF imports this module, which warns when it finds no CUDA.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    with redirect_stdout(StringIO()):
        import nncf

        nncf.set_log_level(logging.ERROR)
        smoothing = nncf.AdvancedSmoothQuantParameters(matmul=0.6)
        return nncf.quantize(
            model,
            nncf.Dataset(list(calibration_inputs)),
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
            subset_size=len(calibration_inputs),
            advanced_parameters=nncf.AdvancedQuantizationParameters(smooth_quant_alphas=smoothing),
        )
