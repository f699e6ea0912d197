"""The loop for small models that train in seconds. `Trainer` has the resumable, distributed one."""

from collections.abc import Callable

import torch


def minimize_loss(
    compute_loss: Callable[[], torch.Tensor], scheduler: torch.optim.lr_scheduler.LRScheduler, step_count: int
) -> None:
    """Step `scheduler` and its optimizer `step_count` times. `compute_loss` samples a new batch on every call."""
    optimizer = scheduler.optimizer
    for _ in range(step_count):
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
        scheduler.step()
