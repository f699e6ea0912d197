"""Measures which of several inference backends is the fastest on this machine, and remembers it."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.files.cache import get_cache_directory
from policy_core.files.outputs import stage_output
from policy_models.backends.artifact import ModelArtifact
from policy_models.backends.openvino_runtime import list_native_precisions, ov

_ROUND_COUNT = 3
_SPIN_DURATION = 0.02
"""Seconds for which a runtime's idle threads may keep a core busy."""


def measure_durations(functions: Sequence[Callable[[np.ndarray], object]], values: np.ndarray) -> list[float]:
    """Every function's shortest call, in seconds. They alternate, so that a change of load affects them all."""
    durations = np.empty((_ROUND_COUNT, len(functions)))
    for round_index, function_index in np.ndindex(durations.shape):
        time.sleep(_SPIN_DURATION * (len(functions) > 1))
        start = time.perf_counter()
        functions[function_index](values)
        durations[round_index, function_index] = time.perf_counter() - start
    return durations.min(axis=0).tolist()


class FastestBackendRecord:
    """A cache entry for one model, one list of allowed backends, and this CPU."""

    def __init__(self, artifact: ModelArtifact, names: list[str]) -> None:
        cpu = re.findall(r"(?m)^(?:model|flags|Features|CPU part).*", Path("/proc/cpuinfo").read_text())
        machine = sorted(set(cpu)), len(os.sched_getaffinity(0)), list_native_precisions(), ov.get_version()
        self._path = get_cache_directory(
            "backends", artifact.cache_key, artifact.validation_inputs.shape, names, machine
        )

    def read_name(self) -> str:
        """Empty if nothing has been measured."""
        return self._path.read_text() if self._path.is_file() else ""

    def write_name(self, name: str) -> None:
        with suppress(OSError, UnderstudyError), stage_output(self._path, is_file=True) as staged_path:
            staged_path.write_text(name)
