"""Measures against demonstrations that are so regular that the state alone predicts the next actions.

Those actions give an encoder little reason to locate an object, so it also has to predict the episode's waypoints,
which depend on where the objects are. They show no recovery from a deviation either: see `SamplingConfig.state_noise`.
"""

import numpy as np
import torch

from episode_io.dataset import Episode
from policy_models.networks.config import NetworkConfig
from policy_models.normalizer import Normalizer
from policy_training.networks.windows import WindowDataset

WAYPOINT_COUNT = 5
_MIN_STD = 0.3
"""Relative to the joint's, so that the noise of a waypoint that all episodes share is not amplified."""
_MAX_ROWS = 3000
_NEIGHBOR_COUNT = 5


def compute_waypoints(episodes: list[Episode], state_normalizer: Normalizer) -> np.ndarray:
    """(episodes, waypoints * joints): the states at evenly spaced times, standardized across `episodes`.

    They are NaN for a correction, which is only a part of the task.
    """
    fractions = np.arange(1, WAYPOINT_COUNT + 1) / WAYPOINT_COUNT
    states = np.array([episode.state[((len(episode) - 1) * fractions).astype(int)] for episode in episodes])
    waypoints = state_normalizer.normalize_values(states).reshape(len(episodes), -1)
    is_correction = np.array([episode.is_correction for episode in episodes])
    references = waypoints if is_correction.all() else waypoints[~is_correction]
    waypoints = (waypoints - references.mean(axis=0)) / references.std(axis=0).clip(min=_MIN_STD)
    return np.where(is_correction[:, None], np.nan, waypoints)


def compute_regularity(windows: WindowDataset, config: NetworkConfig) -> float:
    """From 0 to 1. It scales both measures, which would only add noise to varied demonstrations."""
    return float(np.interp(_compute_state_predictability(windows, config), [0.25, 0.75], [0, 1]))


def _compute_state_predictability(windows: WindowDataset, config: NetworkConfig) -> float:
    """The fraction of the actions' variance that the nearest states of other episodes explain."""
    rows = np.arange(0, len(windows), -(-len(windows) // _MAX_ROWS))
    inputs, targets = windows.get_batch(config, rows)
    episodes = torch.from_numpy(windows.row_episodes[rows])
    distances = torch.cdist(inputs.state[:, 0], inputs.state[:, 0]).masked_fill(
        episodes == episodes[:, None], torch.inf
    )
    neighbors = distances.topk(min(_NEIGHBOR_COUNT, len(rows)), largest=False).indices
    actions = targets.actions.flatten(1)
    squared_error = (actions[neighbors].mean(dim=1) - actions).square().mean()
    return 1 - float(squared_error / actions.var(dim=0, correction=0).mean().clamp(min=1e-9))
