"""Fits a `ProgressEstimator` to whole demonstrations."""

from pathlib import Path

import numpy as np
import torch

from episode_io.dataset import Episode
from episode_io.media.frames import count_rows
from episode_io.quality.motion_checks import IDLE_TIME, find_active_rows
from policy_models.progress import ProgressEstimator, create_progress_inputs
from policy_training.data.feature_cache import FeatureSource
from policy_training.trainer.optimize import minimize_loss

_HORIZON = 3.0
"""Seconds. A longer remaining time counts as this one, so that the estimator is most exact near the end."""
_MAX_ROWS = 8000
_WIDTH = 32
_BATCH_SIZE = 64
_MAX_STEP_COUNT = 2000


def load_recorded_features(source: FeatureSource | None, episodes: list[Episode], stride: int) -> np.ndarray:
    """(rows, cameras, tokens, channels). Without `source`, as for a policy without cameras, the rows are empty."""
    return source.get_features(episodes, stride) if source else np.empty((count_rows(episodes, stride), 0, 0, 0))


def write_progress_estimator(
    directory: Path, episodes: list[Episode], features: np.ndarray, stride: int, uses_goal: bool
) -> bool:
    """`features` is (rows, cameras, tokens, channels) for every `stride`-th frame. False if all are corrections."""
    episode_stride = len(features) // _MAX_ROWS + 1
    row_ranges = np.split(np.arange(len(features)), np.cumsum([count_rows([x], stride) for x in episodes])[:-1])
    pairs = [(episode, rows) for episode, rows in zip(episodes, row_ranges, strict=True) if not episode.is_correction]
    inputs = []
    targets = []
    for episode, rows in pairs[::episode_stride]:
        goal_features = features[rows[-1:], 0] if uses_goal else None
        inputs.append(create_progress_inputs(features[rows], goal_features, episode.state[::stride]))
        targets.append(_compute_targets(episode)[::stride])
    if inputs:
        _fit_estimator(np.concatenate(inputs), np.concatenate(targets), episodes[0].state.shape[1]).save(directory)
    return bool(inputs)


def _compute_targets(episode: Episode) -> np.ndarray:
    """float32 (frames, 2). The task ends at most `IDLE_TIME` after the last motion, whenever the recording does."""
    last_frame = max(min(len(episode) - 1, find_active_rows(episode).stop + IDLE_TIME * episode.fps), 1)
    frames = np.arange(len(episode)).clip(max=last_frame)
    return np.column_stack([frames / last_frame, ((last_frame - frames) / episode.fps).clip(max=_HORIZON)]).astype("f")


def _fit_estimator(inputs: np.ndarray, targets: np.ndarray, joint_count: int) -> ProgressEstimator:
    """The last `joint_count` columns of `inputs` are the state."""
    mean = inputs.mean(axis=0)
    # The image and the state each get a total variance of 1, whatever their sizes.
    variances = np.split(inputs.var(axis=0), [inputs.shape[1] - joint_count])
    scale = np.concatenate([np.full_like(part, np.sqrt(part.sum()) or 1) for part in variances])
    generator = torch.Generator().manual_seed(0)
    shapes = (inputs.shape[1] + 1, _WIDTH), (_WIDTH + 1, _WIDTH), (_WIDTH + 1, 2)
    layers = [(torch.randn(shape, generator=generator) * _WIDTH**-0.5).requires_grad_() for shape in shapes]
    estimator = ProgressEstimator(*map(torch.from_numpy, (mean, scale)), *layers)  # type: ignore[arg-type]

    def compute_loss() -> torch.Tensor:
        rows = torch.randint(len(inputs), (_BATCH_SIZE,), generator=generator).numpy()
        outputs = estimator.compute_outputs(torch.from_numpy(inputs[rows]))  # type: ignore[type-var]
        return (outputs - torch.from_numpy(targets[rows])).abs().mean()

    step_count = min(len(inputs), _MAX_STEP_COUNT)
    optimizer = torch.optim.AdamW(layers, 1e-2, fused=True)
    minimize_loss(compute_loss, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count), step_count)
    return ProgressEstimator(mean, scale, *(layer.detach().numpy() for layer in layers))
