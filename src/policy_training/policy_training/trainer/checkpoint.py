"""A training run's complete state, in one file that is replaced atomically."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from policy_core.errors import UnderstudyError

_STATE_KEY = "record"


class CurvePoint(NamedTuple):
    step: int
    loss: float
    validation_error: float | None


@dataclass
class TrainingState:
    step: int = 0
    elapsed_seconds: float = 0.0
    curve: list[CurvePoint] = field(default_factory=list)


def save_checkpoint(
    path: Path, state: TrainingState, modules: dict[str, torch.nn.Module], optimizer: torch.optim.Optimizer
) -> None:
    tensors = {f"{name}/{key}": value for name, module in modules.items() for key, value in module.state_dict().items()}
    for index, parameter_state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{key}": value for key, value in parameter_state.items()}
    stored_state = {"step": state.step, "seconds": state.elapsed_seconds, "curve": state.curve}
    partial_path = path.with_suffix(".partial")
    try:
        save_file(tensors, partial_path, {_STATE_KEY: json.dumps(stored_state)})
    except SafetensorError as error:
        raise UnderstudyError(f"{partial_path} cannot be written: {error}") from None
    with partial_path.open("rb") as file:
        os.fsync(file.fileno())
    partial_path.replace(path)


def load_checkpoint(path: Path, modules: dict[str, torch.nn.Module], optimizer: torch.optim.Optimizer) -> TrainingState:
    """Restore `modules` and `optimizer` in place."""
    with safe_open(path, "pt") as file:
        stored_state = json.loads(file.metadata()[_STATE_KEY])
    tensors = load_file(path)
    for name, module in modules.items():
        module.load_state_dict({key: tensors.pop(f"{name}/{key}") for key in module.state_dict()})
    parameter_states: dict[int, dict[str, torch.Tensor]] = {}
    for name, value in tensors.items():
        _, index, key = name.split("/")
        parameter_states.setdefault(int(index), {})[key] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": parameter_states})
    curve = [CurvePoint(*point) for point in stored_state["curve"]]
    return TrainingState(stored_state["step"], stored_state["seconds"], curve)
