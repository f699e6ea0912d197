"""Slices episodes into a network's inputs and targets. No window crosses an episode boundary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from episode_io.dataset import Episode, concatenate_actions, concatenate_states
from episode_io.media.frames import count_rows
from policy_core.control.windows import compute_window_indices
from policy_models.backends.eager import copy_to_device
from policy_models.networks.config import ArchitectureConfig, NetworkConfig
from policy_models.networks.flow import PatchFlow
from policy_models.networks.network import FeatureNetwork, Inputs, Network, Targets
from policy_models.normalizer import Normalizer

_MAX_STATISTICS_ROWS = 20_000
_MAX_STATISTICS_ELEMENTS = 20_000_000
_CORRECTION_FRACTION = 0.25
"""Of a batch, in addition to the corrections' share of the rows."""
_UPLOAD_ROWS = 256
_RESERVED_BYTES = 8 * 2**30
"""For the activations of the largest preset."""
CPU = torch.device("cpu")


@dataclass(frozen=True)
class SamplingConfig:
    goal_relabel_probability: float = 0.0
    """That a window's goal is a random later frame, at which the motion stops, instead of the episode's last."""
    history_dropout: float = 0.0
    """The probability that the history repeats the current frame, so that the network cannot copy its velocity."""
    feature_dropout: float = 0.0
    """The fraction of features that are replaced by their mean. A window's frames and goal share one mask."""
    final_phase_weight: int = 1
    """How many times as often as the others the rows in the last third of an episode are sampled."""
    state_noise: float = 0.0
    """The largest standard deviation of a normalized offset of the state. The targets stay, so they correct it."""


class WindowDataset:
    """One window per row of the cached features."""

    def __init__(
        self,
        episodes: list[Episode],
        feature_copies: list[np.ndarray] | None,
        stride: int,
        sensor_values: np.ndarray | None = None,
    ) -> None:
        """
        Args:
            feature_copies: (rows, cameras, tokens, channels) arrays with a row for every `stride`-th frame: the
                recorded frames, then any augmented copies. None gives a single zero per row.
            sensor_values: (frames, sensor size), normalized.
        """
        self._feature_copies = feature_copies or [np.zeros((count_rows(episodes, stride), 1, 1, 1), np.float16)]
        self._stride = stride
        self._device_features: dict[torch.device, torch.Tensor | None] = {}
        self._states = concatenate_states(episodes)
        self._actions = concatenate_actions(episodes)
        self._sensor_values = np.empty((len(self._states), 0), np.float32) if sensor_values is None else sensor_values
        episode_frames = [np.arange(0, len(episode), stride) for episode in episodes]
        row_episodes = np.repeat(np.arange(len(episodes)), list(map(len, episode_frames)))
        self.row_episodes = row_episodes
        episode_ends = np.cumsum(list(map(len, episodes)))
        self._frames = np.concatenate(episode_frames) + np.append(0, episode_ends)[row_episodes]
        self._last_frames = episode_ends[row_episodes] - 1
        self._first_rows = np.searchsorted(row_episodes, row_episodes)
        self._last_rows = np.searchsorted(row_episodes, row_episodes, side="right") - 1
        is_correction = np.array([episode.is_correction for episode in episodes])[row_episodes]
        is_final = 3 * np.arange(len(self)) >= self._first_rows + 2 * self._last_rows
        self._final_rows = np.flatnonzero(is_final & ~is_correction)
        self._correction_rows = np.flatnonzero(is_correction)

    def __len__(self) -> int:
        return len(self._frames)

    def sample_rows(self, rng: np.random.Generator, size: int, sampling: SamplingConfig) -> np.ndarray:
        rows = rng.integers(len(self) + (sampling.final_phase_weight - 1) * len(self._final_rows), size=size)
        is_final = rows >= len(self)
        rows[is_final] = self._final_rows[rows[is_final] % max(len(self._final_rows), 1)]
        if len(self._correction_rows):
            is_correction = rng.random(size) < _CORRECTION_FRACTION
            rows[is_correction] = rng.choice(self._correction_rows, is_correction.sum())
        return rows

    def create_network_config(self, architecture: ArchitectureConfig, relative: list[bool]) -> NetworkConfig:
        """With the state and action statistics of these episodes."""
        actions, is_valid = self._sample_action_windows(architecture.steps, relative)
        return NetworkConfig(
            architecture=architecture,
            feature_shape=self._feature_copies[0].shape[1:],
            relative=relative,
            state=Normalizer.from_samples(self._states),
            action=Normalizer.from_samples(actions[is_valid]),
            sensor_size=self._sensor_values.shape[1],
        )

    def initialize_network(self, network: Network) -> None:
        """Set the statistics that `network` stores beside its weights."""
        if isinstance(network, FeatureNetwork):
            network.feature_mean[:], network.feature_scale[:] = self.feature_statistics
        if isinstance(network, PatchFlow):
            config = network.config
            actions, _ = self._sample_action_windows(config.architecture.steps, config.relative)
            network.fit_knot_statistics(torch.from_numpy(config.action.normalize_values(actions)))

    @cached_property
    def feature_statistics(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean and scale, (cameras, tokens, channels). All tokens of a camera share one scale per channel."""
        features = self._feature_copies[0]
        sample = torch.tensor(features[:: -(-features.size // _MAX_STATISTICS_ELEMENTS)]).float()
        scale = sample.var(dim=0, correction=0).mean(dim=1, keepdim=True).sqrt()
        return sample.mean(dim=0), scale.clamp(min=float(scale.mean()) / 2 or 1.0).expand(sample.shape[1:])

    def get_batch(
        self,
        config: NetworkConfig,
        rows: np.ndarray,
        noise_size: int = 0,
        sampling: SamplingConfig | None = None,
        rng: np.random.Generator | None = None,
        shard: slice = np.s_[:],
        device: torch.device = CPU,
    ) -> tuple[Inputs, Targets]:
        """The windows of `rows[shard]`. Random values are drawn for all `rows`, so any process count gives the same."""
        rng = rng or np.random.default_rng(0)
        architecture = config.architecture
        history_offsets = np.arange(1 - architecture.history, 1) / self._stride
        history_rows = np.maximum(rows[:, None] + history_offsets, self._first_rows[rows, None])
        goal_rows = self._last_rows[rows]
        stop_frames = self._last_frames[rows]
        copies = np.zeros(len(rows), int)
        if sampling:
            history_rows = np.where(rng.random((len(rows), 1)) < sampling.history_dropout, rows[:, None], history_rows)
            is_relabeled = (rng.random(len(rows)) < sampling.goal_relabel_probability) & architecture.uses_goal
            goal_rows = np.where(is_relabeled, rng.integers(rows, goal_rows + 1), goal_rows)
            stop_frames = np.where(is_relabeled, self._frames[goal_rows], stop_frames)
            copies = rng.integers(len(self._feature_copies), size=len(rows))
        noise = rng.standard_normal((len(rows), noise_size), np.float32)[shard]
        state_offsets = np.zeros((len(rows), 1, len(config.relative)))
        if sampling and sampling.state_noise:
            stds = rng.uniform(0, sampling.state_noise, (len(rows), 1, 1)) * config.state.scale
            state_offsets = stds * rng.standard_normal(state_offsets.shape)

        features = self._interpolate_features(copies[shard], history_rows[shard], device)
        goal = self._interpolate_features(copies[shard], goal_rows[shard, None], device)[:, 0]
        if sampling and (dropout := sampling.feature_dropout):
            is_retained = rng.random((len(rows), *config.feature_shape), np.float32)[shard] >= dropout
            weights = copy_to_device(torch.from_numpy(is_retained), device) / (1 - dropout)
            mean = copy_to_device(self.feature_statistics[0], device)
            features = mean.lerp(features, weights[:, None])
            goal = mean.lerp(goal, weights)

        rows = rows[shard]
        actions, is_valid = self._get_action_windows(rows, architecture.steps, config.relative, stop_frames[shard])
        frames = self._frames[rows, None] + np.rint((history_rows[shard] - rows[:, None]) * self._stride).astype(int)
        actions = actions - state_offsets[shard] * config.relative
        joint_states = config.state.normalize_and_clip(self._states[frames] + state_offsets[shard])
        states = np.dstack([joint_states, self._sensor_values[frames]])
        arrays = states, config.action.normalize_values(actions), is_valid, noise
        state, *targets = (copy_to_device(torch.from_numpy(array), device) for array in arrays)
        return Inputs(features, goal[:, 0], state), Targets(*targets)

    def _upload_features(self, device: torch.device) -> torch.Tensor | None:
        """(copies, rows, cameras, tokens, channels) on `device`, or None if batches are to be gathered on the host."""
        if device not in self._device_features:
            self._device_features[device] = None
            copies = self._feature_copies
            if _fits_on_device(sum(features.nbytes for features in copies), device):
                stacked = torch.empty((len(copies), *copies[0].shape), dtype=torch.float16, device=device)
                for target, features in zip(stacked, copies, strict=True):
                    for start in range(0, len(features), _UPLOAD_ROWS):
                        target[start : start + _UPLOAD_ROWS] = torch.tensor(features[start : start + _UPLOAD_ROWS])
                self._device_features[device] = stacked
        return self._device_features[device]

    def _gather_features(self, copies: np.ndarray, rows: np.ndarray, device: torch.device) -> torch.Tensor:
        if (stacked := self._upload_features(device)) is not None:
            indices = torch.from_numpy(copies[:, None] * len(self) + rows.astype(int))
            return stacked.flatten(0, 1)[copy_to_device(indices, device)].float()
        windows = [self._feature_copies[copy][window] for copy, window in zip(copies, rows.astype(int), strict=True)]
        return copy_to_device(torch.from_numpy(np.stack(windows)), device).float()

    def _interpolate_features(self, copies: np.ndarray, rows: np.ndarray, device: torch.device) -> torch.Tensor:
        """(batch, history, cameras, tokens, channels). Fractional `rows` are interpolated, as they are at run time."""
        fractions = rows % 1
        if not fractions.any():
            return self._gather_features(copies, rows, device)
        weights = copy_to_device(torch.tensor(fractions).float(), device)[..., None, None, None]
        lower = self._gather_features(copies, np.floor(rows), device)
        return lower.lerp_(self._gather_features(copies, np.ceil(rows), device), weights)

    def _sample_action_windows(self, steps: int, relative: list[bool]) -> tuple[np.ndarray, np.ndarray]:
        """`_get_action_windows` for evenly spaced rows."""
        rows = np.arange(0, len(self), -(-len(self) // _MAX_STATISTICS_ROWS))
        return self._get_action_windows(rows, steps, relative, self._last_frames[rows])

    def _get_action_windows(
        self, rows: np.ndarray, steps: int, relative: list[bool], stop_frames: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(rows, steps, joints) actions, which hold from `stop_frames` on, and (rows, steps) validity."""
        frames = self._frames[rows]
        indices, is_valid = compute_window_indices(frames, self._last_frames[rows], steps)
        origins = np.where(relative, self._states[frames, None], 0)
        return self._actions[np.minimum(indices, stop_frames[:, None])] - origins, is_valid


def _fits_on_device(byte_count: int, device: torch.device) -> bool:
    """Features may take half of the GPU memory that is free beyond `_RESERVED_BYTES`."""
    return device.type == "cuda" and byte_count < (torch.cuda.mem_get_info(device)[0] - _RESERVED_BYTES) / 2
