"""Selects the frames that a policy may imitate: demonstrations and corrections, never a policy's own motion."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from episode_io.dataset import INTERVENTION, Dataset, Episode
from episode_io.editing.operations import slice_episode
from episode_io.quality.command_checks import compute_joint_ranges
from policy_core.errors import UnderstudyError

_MIN_CORRECTION_DURATION = 0.3
_IDLE_FRACTION = 0.005
"""Of a joint's range in the episode."""


def select_demonstrations(dataset: Dataset) -> Dataset:
    """Replace every rollout by its corrections, which keep its `index`, and drop failed demonstrations."""
    episodes = [selected for episode in dataset.episodes for selected in _select_frames(episode)]
    if dataset.episodes and not episodes:
        raise UnderstudyError(
            f"{dataset.root} has nothing to imitate: "
            "every episode is marked as a failure, or a policy drove it without an operator's correction"
        )
    return replace(dataset, episodes=episodes)


def _select_frames(episode: Episode) -> Iterator[Episode]:
    has_failed = bool(episode.origin and episode.origin.outcome == "failure")
    if episode.is_correction or not (episode.is_rollout or has_failed):
        yield episode
    elif episode.is_rollout and (feature := episode.extra_features.get(INTERVENTION)):
        boundaries = np.flatnonzero(np.diff(feature.values[:, 0] > 0.5, prepend=False, append=False))
        tolerances = _IDLE_FRACTION * compute_joint_ranges(episode.state)
        for start, stop in boundaries.reshape(-1, 2).tolist():
            # The operator's reaction time, before and after the motion, would teach the policy to stop there.
            actions = episode.action[start:stop]
            first = start + int((np.abs(actions - actions[0]) > tolerances).any(axis=1).argmax())
            end = stop - int((np.abs(actions[::-1] - actions[-1]) > tolerances).any(axis=1).argmax())
            is_failed_correction = has_failed and stop == boundaries[-1]
            if first > start and end - first >= _MIN_CORRECTION_DURATION * episode.fps and not is_failed_correction:
                yield replace(slice_episode(episode, slice(first - 1, end + 1)), is_correction=True)
