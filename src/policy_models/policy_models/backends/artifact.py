"""A stored torch module, with the data that backend selection needs without importing torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from policy_models.arrays import read_arrays, write_arrays

_VALIDATION_KEY = "check"
_EXPECTED_KEY = "expected"
_CALIBRATION_KEY = "calibration"


@dataclass(frozen=True)
class ModelArtifact:
    cache_key: str
    """Changes whenever the weights or the configuration do."""
    load_module: Callable[[], Any]
    validation_inputs: np.ndarray
    """(samples, ...) one model input per row."""
    expected_outputs: np.ndarray
    """(samples, ...) the outputs of fp32 torch for `validation_inputs`."""
    calibration_inputs: np.ndarray | None = None
    """(samples, ...) inputs for int8 calibration. Without them, int8 is not used."""
    is_transformer: bool = True
    is_fp32_only: bool = False
    """For a model that is too small to gain from a reduced precision."""

    @cached_property
    def module(self) -> Any:
        return self.load_module().eval()


def write_samples(path: Path, module: Any, samples: np.ndarray, supports_int8: bool) -> None:
    """Store every fourth of `samples` with `module`'s output for validation, and the others for int8 calibration."""
    from policy_models.backends.eager import run_eagerly

    arrays = {_VALIDATION_KEY: samples[::4], _EXPECTED_KEY: np.stack([run_eagerly(module, x) for x in samples[::4]])}
    if supports_int8:
        arrays[_CALIBRATION_KEY] = np.delete(samples, np.s_[::4], axis=0) if len(samples) > 1 else samples
    write_arrays(path, arrays)


def read_samples(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """An artifact's `validation_inputs`, `expected_outputs` and `calibration_inputs`."""
    arrays = read_arrays(path, _VALIDATION_KEY, _EXPECTED_KEY)
    return arrays[_VALIDATION_KEY], arrays[_EXPECTED_KEY], arrays.get(_CALIBRATION_KEY)
