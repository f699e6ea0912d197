"""The resumable training loop. It runs on a CPU, on a GPU, or in several processes under torchrun.

The batch of step n depends only on the seed and n. So a resumed or distributed run gets exactly the data that an
uninterrupted single process would.
"""

import copy
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast, send_to_device

from policy_core.cli.console import log_info, track_progress
from policy_core.errors import UnderstudyError
from policy_training.trainer import curves
from policy_training.trainer.checkpoint import CurvePoint, TrainingState, load_checkpoint, save_checkpoint

CURVES_DIRECTORY = "training"
_TICK_COUNT = 1000
"""A run is divided into equal ticks, of its steps or of its time."""


@dataclass(frozen=True)
class TrainerConfig:
    steps: int
    batch_size: int
    """Summed over all processes."""
    learning_rate: float
    uses_cosine_schedule: bool
    """A linear warm-up, then a cosine decay. Otherwise the learning rate is constant."""
    seed: int = 0
    minutes: float | None = None
    """If set, it replaces `steps`."""
    validation_count: int = 20
    """How many times the model is validated and checkpointed."""


class DataModule(Protocol):
    def sample_batch(self, rng: np.random.Generator, size: int, shard: slice, progress: float) -> tuple[Any, ...]:
        """The arguments of the model's `compute_loss`.

        Args:
            size: The number of samples to draw from `rng`, so that every process draws the same values.
            shard: The samples that this process reads.
            progress: The completed fraction of the run.
        """

    def compute_validation_error(self, model: Any) -> float | None:
        """None without validation episodes."""


class _LossModule(torch.nn.Module):
    """Distributed training hooks into `forward`, which the networks reserve for export."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *batch: Any) -> torch.Tensor:
        return self.model.compute_loss(*batch)


class Trainer:
    def __init__(
        self, accelerator: Accelerator, model: torch.nn.Module, data: DataModule, config: TrainerConfig
    ) -> None:
        if config.batch_size % accelerator.num_processes:
            raise UnderstudyError(
                f"--batch {config.batch_size} does not divide among {accelerator.num_processes} processes"
            )
        self._accelerator = accelerator
        self._data = data
        self._config = config
        self._model = model.to(accelerator.device)
        self._ema_model = copy.deepcopy(model).eval().requires_grad_(False)
        self._best_model = copy.deepcopy(self._ema_model)
        self._optimizer = torch.optim.AdamW(model.parameters(), config.learning_rate, fused=True)
        self._loss_module = accelerator.prepare(_LossModule(model))

    def fit_model(self, checkpoint_directory: Path) -> tuple[Any, TrainingState]:
        """Train, resuming from any checkpoint. Returns the EMA model with the lowest validation error, or the last."""
        is_main_process = self._accelerator.is_main_process
        path = checkpoint_directory / "checkpoint.safetensors"
        modules = {"network": self._model, "average": self._ema_model, "best": self._best_model}
        state = TrainingState()
        if path.exists():
            state = load_checkpoint(path, modules, self._optimizer)
            log_info(f"Resuming at step {state.step}")
        start_time = time.monotonic() - state.elapsed_seconds
        progress = self._compute_progress(state)
        losses = []
        validation_count = self._config.validation_count
        ticks = range(min(int(progress * _TICK_COUNT) + 1, _TICK_COUNT), _TICK_COUNT + 1)
        for tick in track_progress(ticks, len(ticks), "Training, in thousandths") if is_main_process else ticks:
            while progress < tick / _TICK_COUNT:
                losses.append(self.run_step(state.step, progress))
                state.step += 1
                state.elapsed_seconds = time.monotonic() - start_time
                progress = self._compute_progress(state)
            if tick * validation_count % _TICK_COUNT >= validation_count or not losses:
                continue
            self._validate_model(state, torch.stack(losses).mean())
            losses.clear()
            if is_main_process:
                curves.log_point(checkpoint_directory / CURVES_DIRECTORY, state.curve[-1])
                save_checkpoint(path, state, modules, self._optimizer)
        return self._best_model, state

    def _validate_model(self, state: TrainingState, local_loss: torch.Tensor) -> None:
        """Append to `state.curve`, and update the best model."""
        loss = float(self._accelerator.reduce(local_loss, "mean"))
        if not math.isfinite(loss):
            raise UnderstudyError(f"Training diverged by step {state.step}. Lower --learning-rate")
        error = self._data.compute_validation_error(self._ema_model)
        if error is None or all(error < (point.validation_error or 0) for point in state.curve):
            self._best_model.load_state_dict(self._ema_model.state_dict())
        state.curve.append(CurvePoint(state.step, loss, error))

    def _compute_progress(self, state: TrainingState) -> float:
        if self._config.minutes is None:
            return state.step / self._config.steps
        progress = torch.tensor(state.elapsed_seconds / (60 * self._config.minutes), device=self._accelerator.device)
        return float(broadcast(progress))  # All processes follow the main process's clock.

    def run_step(self, step: int, progress: float) -> torch.Tensor:
        """One optimizer step, at the completed fraction `progress`. Returns this process's loss."""
        config = self._config
        accelerator = self._accelerator
        rng = np.random.default_rng([config.seed, step])
        shard = np.s_[accelerator.process_index :: accelerator.num_processes]
        batch = self._data.sample_batch(rng, config.batch_size, shard, progress)
        torch.default_generator.manual_seed(int(rng.integers(2**63)))  # So that dropout on a CPU resumes exactly.
        self._optimizer.zero_grad()
        loss = self._loss_module(*send_to_device(batch, accelerator.device))
        accelerator.backward(loss)
        parameters: list[torch.Tensor] = list(self._model.parameters())
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        if config.uses_cosine_schedule:
            factor = min(0.01 + progress / 0.03, (1 + math.cos(math.pi * progress)) / 2)
            self._optimizer.param_groups[0]["lr"] = config.learning_rate * factor
        self._optimizer.step()
        update_ema = torch.optim.swa_utils.get_ema_multi_avg_fn(min(0.999, step / (step + 20)))
        update_ema(list(self._ema_model.parameters()), parameters, None)
        return loss.detach()
