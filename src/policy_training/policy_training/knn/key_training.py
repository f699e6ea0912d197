"""Trains the key's network to predict the future motion, consistently under distractors and lighting changes."""

from typing import NamedTuple

import numpy as np
import torch

from episode_io.dataset import Episode
from policy_models.knn.bank import Bank
from policy_models.knn.learned_key import MotionNetwork
from policy_training.trainer.optimize import minimize_loss

MOTION_WIDTH = 16
_SHORT_HORIZONS = 0.1, 0.23, 0.37, 0.5, 0.63, 0.77
_LONG_HORIZONS = 1.2, 1.8, 2.7
"""Seconds. The long horizons encode the destination, independent of a demonstrator's detours."""
_BATCH_SIZE = 32
_EPOCHS = 35
_MIN_STEPS = 200
_MAX_STEPS = 6000
_CONSISTENCY_WEIGHT = 0.3
_MAX_STATISTICS_ROWS = 2000
_TOKEN_HIDDEN_WIDTH = 64
_TOKEN_OUTPUT_WIDTH = 8
_BOTTLENECK_WIDTH = 32
_HIDDEN_WIDTH = 256


class KeyInputs(NamedTuple):
    """The inputs of a key that a `Bank` does not store."""

    features: np.ndarray
    """(rows, copies, cameras, tokens, channels). Copy 0 is the recorded frame, and the others are augmented."""
    sensor_values: np.ndarray
    """(rows, sensor size), normalized."""


def clamp_std(std: np.ndarray, min_fraction: float) -> np.ndarray:
    """Raise `std` to `min_fraction` of its maximum, or to 1 if that is 0, so that constant joints are not amplified."""
    return np.maximum(std, min_fraction * std.max() or 1.0)


def compute_principal_axes(samples: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (width, count) main axes of (rows, width) `samples`, and the standard deviation along every axis."""
    centered = samples - samples.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centered.T @ centered / len(samples))
    return axes[:, -count:], np.sqrt(variances[-count:].clip(0))


def train_motion_network(inputs: KeyInputs, bank: Bank, rows: np.ndarray, episodes: list[Episode]) -> MotionNetwork:
    """Train on the bank's `rows`, which are from `episodes`. The result holds NumPy arrays."""
    rng = np.random.default_rng(0)
    states = bank.states[bank.frames[rows]]
    targets, horizon_counts, projections = _compute_motion_targets(bank, rows, episodes)
    sample = inputs.features[rows[:: len(rows) // _MAX_STATISTICS_ROWS + 1], 0].astype(np.float32)
    statistics = {
        "feature_mean": sample.mean(axis=0),
        "feature_scale": np.sqrt(sample.var(axis=0).sum(keepdims=True) / max(sample[0].size, 1)).clip(1e-6),
        "state_mean": states.mean(axis=0),
        "state_scale": clamp_std(states.std(axis=0), 0.05),
    }
    initial_weights = _initialize_weights(inputs, states.shape[1], targets.shape[1], rng)
    tensors = {
        name: torch.tensor(values, dtype=torch.float32, requires_grad=name in initial_weights)
        for name, values in (statistics | initial_weights).items()
    }
    network = MotionNetwork(**tensors)
    copy_count = inputs.features.shape[1]

    def compute_loss() -> torch.Tensor:
        """Every sample is in the batch twice: as recorded, and augmented."""
        batch = np.tile(rng.integers(len(rows), size=_BATCH_SIZE), 2)
        copies = np.append(
            np.zeros(_BATCH_SIZE, int), rng.integers(min(copy_count - 1, 1), copy_count, size=_BATCH_SIZE)
        )
        arrays = inputs.features[rows[batch], copies], states[batch], inputs.sensor_values[rows[batch]]
        motion = network.predict_motion(*(torch.from_numpy(array).float() for array in arrays))
        residuals = motion - torch.from_numpy(targets[batch])
        error = (residuals[:, None] @ torch.from_numpy(projections[horizon_counts[batch]])).abs().mean()
        return error + _CONSISTENCY_WEIGHT * torch.sub(*motion.chunk(2)).abs().mean()

    step_count = int(np.clip(_EPOCHS * len(rows) // _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS))
    optimizer = torch.optim.AdamW([tensors[name] for name in initial_weights], fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, step_count, pct_start=0.1)
    minimize_loss(compute_loss, scheduler, step_count)
    return MotionNetwork(**{name: tensor.detach().numpy() for name, tensor in tensors.items()})


def _compute_motion_targets(
    bank: Bank, rows: np.ndarray, episodes: list[Episode]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The whitened principal components of the relative actions at all horizons.

    The robot does not stop where a correction ends, so the horizons beyond that are unknown.

    Returns:
        (rows, MOTION_WIDTH) targets, (rows,) the number of known horizons, and for every such number a
        (MOTION_WIDTH, MOTION_WIDTH) matrix that removes the other horizons from a residual.
    """
    offsets = np.rint(np.array(_SHORT_HORIZONS + _LONG_HORIZONS) * episodes[0].fps).astype(int)
    lengths = np.array([len(episode) if episode.is_correction else np.inf for episode in episodes])
    horizon_counts = np.searchsorted(offsets, lengths[bank.episodes[bank.frames[rows]]] - bank.episode_frames[rows])
    motions = np.hstack([bank.get_action_windows(rows, 1, True, offset) for offset in offsets])
    joint_scales = clamp_std(motions[:, : len(_SHORT_HORIZONS)].std(axis=0).mean(axis=0), 0.02)
    motions = (motions / joint_scales).reshape(len(rows), -1)
    axes, std = compute_principal_axes(motions, MOTION_WIDTH)
    std = clamp_std(std, 0.02)
    known_axes = [axes[: count * len(joint_scales)] for count in range(len(offsets) + 1)]
    projections = np.array([std[:, None] * (part.T @ part) / std for part in known_axes], np.float32)
    return ((motions - motions.mean(axis=0)) @ axes / std).astype(np.float32), horizon_counts, projections


def _initialize_weights(
    inputs: KeyInputs, joint_count: int, output_width: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The trainable fields of `MotionNetwork`."""
    camera_count, token_count, channel_count = inputs.features.shape[2:]

    def sample_weight(*shape: int, gain: float = 0.5) -> np.ndarray:
        return rng.normal(size=shape) * gain / max(shape[-2], 1) ** 0.5

    weights = {
        "token_input_weight": sample_weight(camera_count, channel_count, _TOKEN_HIDDEN_WIDTH, gain=1),
        "token_output_weight": sample_weight(camera_count, _TOKEN_HIDDEN_WIDTH, _TOKEN_OUTPUT_WIDTH, gain=1),
        "image_bottleneck_weight": sample_weight(camera_count * token_count * _TOKEN_OUTPUT_WIDTH, _BOTTLENECK_WIDTH),
        "image_weight": sample_weight(_BOTTLENECK_WIDTH, _HIDDEN_WIDTH),
        "state_weight": sample_weight(joint_count, _HIDDEN_WIDTH),
        "hidden_weight": sample_weight(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
        "output_weight": sample_weight(_HIDDEN_WIDTH, output_width),
        "token_bias": np.zeros((camera_count, 1, _TOKEN_HIDDEN_WIDTH)),
        "input_bias": np.zeros(_HIDDEN_WIDTH),
        "hidden_bias": np.zeros(_HIDDEN_WIDTH),
    }
    if sensor_size := inputs.sensor_values.shape[1]:
        weights["sensor_weight"] = sample_weight(sensor_size, _HIDDEN_WIDTH)
    return weights
