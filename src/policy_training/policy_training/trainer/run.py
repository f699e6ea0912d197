"""A training run's directories. Its checkpoint stays beside the output until it ends, so that a rerun resumes."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import broadcast_object_list

from policy_models.backends.devices import has_bf16, has_cuda
from policy_training.data.split import DatasetSplit
from policy_training.trainer import curves
from policy_training.trainer.checkpoint import TrainingState
from policy_training.trainer.trainer import CURVES_DIRECTORY, DataModule, Trainer, TrainerConfig


@dataclass
class TrainingRun:
    accelerator: Accelerator
    split: DatasetSplit
    output_directory: Path
    staging_directory: Path
    """Where the main process builds the output."""
    checkpoint_directories: list[Path] = field(default_factory=list)
    training_minutes: float = 0.0
    summary: dict[str, Any] = field(default_factory=dict)
    """Empty except in the main process."""

    def fit_stage(
        self, model: torch.nn.Module, data: DataModule, config: TrainerConfig, *run_settings: object
    ) -> tuple[Any, TrainingState]:
        """Return the best model. A checkpoint is resumed only with the same split and `run_settings`."""
        suffix = f".training-{self._hash_settings(run_settings)}"
        directory = self.output_directory.with_name(self.output_directory.name + suffix)
        directory.mkdir(exist_ok=True)
        self.checkpoint_directories.append(directory)
        best_model, state = Trainer(self.accelerator, model, data, config).fit_model(directory)
        self.training_minutes += state.elapsed_seconds / 60
        return best_model, state

    def fit_model(self, model: torch.nn.Module, data: DataModule, config: TrainerConfig, *run_settings: object) -> Any:
        """The last `fit_stage`, which also writes the curves and sets `summary`."""
        parameter_count = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
        best_model, state = self.fit_stage(model, data, config, *run_settings)
        self.accelerator.end_training()
        if self.accelerator.is_main_process:
            curves_directory = self.staging_directory / CURVES_DIRECTORY
            shutil.copytree(self.checkpoint_directories[-1] / CURVES_DIRECTORY, curves_directory)
            curves.plot_curve(curves_directory / "loss.png", state.curve)
            best = min(reversed(state.curve), key=lambda point: point.validation_error or 0)
            self.summary = {
                "parameters": parameter_count,
                "steps": state.step,
                "minutes": self.training_minutes,
                "best": {"step": best.step, "loss": best.loss, "held_out_error": best.validation_error},
            }
        return best_model

    def _hash_settings(self, run_settings: tuple[object, ...]) -> str:
        """It hashes values and stored keys, and no Python identifiers, so that a rename orphans no checkpoint."""

        def serialize_config(config: Any) -> object:
            return dataclasses.astuple(config) if dataclasses.is_dataclass(type(config)) else config.model_dump()

        split = self.split
        fingerprints = [[episode.fingerprint for episode in subset] for subset in (split.training, split.validation)]
        settings = run_settings, split.cameras, fingerprints, split.features, split.sensor_normalizer
        return hashlib.sha256(json.dumps(settings, default=serialize_config).encode()).hexdigest()[:8]


def create_accelerator(is_large_model: bool) -> Accelerator:
    """It uses bf16 on a GPU. On a CPU, only a large model is faster in bf16."""
    AcceleratorState._reset_state()  # Otherwise a process could not change its precision between runs.
    uses_bf16 = (is_large_model or has_cuda()) and has_bf16()
    return Accelerator(cpu=not has_cuda(), mixed_precision="bf16" if uses_bf16 else "no")


@contextmanager
def start_run(
    split: DatasetSplit, output_directory: Path, staging: AbstractContextManager[Path], is_large_model: bool = False
) -> Iterator[TrainingRun]:
    """`staging` yields the directory that becomes `output_directory`. Only the main process enters it."""
    accelerator = create_accelerator(is_large_model)
    with ExitStack() as stack:
        staging_directory = output_directory
        if accelerator.is_main_process:
            staging_directory = stack.enter_context(staging)
            staging_directory.mkdir(exist_ok=True)
        (staging_directory,) = broadcast_object_list([staging_directory])
        run = TrainingRun(accelerator, split, output_directory.resolve(), staging_directory)
        yield run
    if accelerator.is_main_process:
        for directory in run.checkpoint_directories:
            shutil.rmtree(directory)
