"""Conversion of a torch module to an OpenVINO model, with a cache on disk."""

import hashlib
import importlib.util
from contextlib import suppress
from pathlib import Path
from typing import Any

from policy_core.errors import UnderstudyError
from policy_core.files.cache import get_cache_directory, hash_files
from policy_core.files.outputs import stage_output
from policy_models.backends.artifact import ModelArtifact
from policy_models.backends.openvino_runtime import ov, quantize_model

MODEL_MODULES = (
    "policy_models.backends.openvino_runtime",
    "policy_models.encoders.keypoints",
    "policy_models.encoders.model",
    "policy_models.networks.build",
    "policy_models.networks.flow",
    "policy_models.networks.iris",
    "policy_models.networks.network",
    "policy_models.networks.patch",
)
"""The modules whose source determines an exported model."""
_MODEL_FILE = "model.xml"


def export_model(artifact: ModelArtifact, uses_int8: bool) -> Any:
    """The OpenVINO model. It is cached, since the conversion takes seconds and imports torch."""
    calibration_inputs = artifact.calibration_inputs if uses_int8 else None
    calibration_hash = "" if calibration_inputs is None else hashlib.sha256(calibration_inputs.tobytes()).hexdigest()
    input_shape = artifact.validation_inputs.shape[1:]
    directory = get_cache_directory(
        "models", artifact.cache_key, input_shape, _hash_model_sources(), calibration_hash, ov.get_version()
    )
    with suppress(RuntimeError):
        return ov.Core().read_model(directory / _MODEL_FILE)
    import torch

    example = torch.tensor(artifact.validation_inputs[0])
    model = ov.convert_model(torch.export.export(artifact.module, (example,)))
    model.reshape(list(input_shape))
    if calibration_inputs is not None:
        model = quantize_model(model, calibration_inputs, artifact.is_transformer)
    with (
        suppress(OSError, UnderstudyError),
        stage_output(directory, overwrite=True, marker=_MODEL_FILE) as staging_directory,
    ):
        ov.save_model(model, staging_directory / _MODEL_FILE, compress_to_fp16=False)
    return model


def _hash_model_sources() -> str:
    """Hash the source of `MODEL_MODULES`. `find_spec` locates them without importing torch."""
    paths = []
    for name in MODEL_MODULES:
        spec = importlib.util.find_spec(name)
        assert spec and spec.origin, f"module {name} does not exist"
        paths.append(Path(spec.origin))
    return hash_files(paths)
