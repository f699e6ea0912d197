"""Named arrays in safetensors files, which, unlike pickles, cannot execute code."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from policy_core.errors import UnderstudyError


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    path.unlink(missing_ok=True)  # It may be a hard link into another policy directory.
    try:
        save_file({key: np.ascontiguousarray(values) for key, values in arrays.items()}, path)
    except SafetensorError as error:
        raise UnderstudyError(f"{path} cannot be written: {error}") from None


def read_arrays(path: Path, *required_keys: str) -> dict[str, np.ndarray]:
    try:
        arrays = load_file(path)
    except SafetensorError as error:
        raise UnderstudyError(f"{path} is damaged or truncated: {error}") from None
    if missing_keys := [key for key in required_keys if key not in arrays]:
        raise UnderstudyError(f"{path} lacks the array {', '.join(missing_keys)}")
    return arrays


def get_stored_arrays(instance: object, stored_keys: Mapping[str, str]) -> dict[str, np.ndarray]:
    """The attributes of `instance`, by stored key. `stored_keys` maps attribute names to stored keys."""
    return {key: getattr(instance, name) for name, key in stored_keys.items()}


def get_field_values(arrays: Mapping[str, np.ndarray], stored_keys: Mapping[str, str]) -> dict[str, np.ndarray]:
    """The inverse of `get_stored_arrays`: constructor arguments from stored arrays."""
    return {name: arrays[key] for name, key in stored_keys.items()}
