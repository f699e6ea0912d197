"""Finds and removes the steps of an angle that is recorded modulo one turn."""

import math
from dataclasses import replace

import numpy as np

from episode_io.dataset import Dataset, concatenate_states
from policy_core.robot.angles import shift_to_nearest_turn


def find_wraps(values: np.ndarray, period: float) -> np.ndarray:
    """The index before every step of one `period`, in an otherwise smooth series of one joint."""
    steps = np.abs(np.diff(values))
    indices = np.flatnonzero(np.abs(steps - period) < period / 10)
    return indices if len(indices) and np.quantile(steps, 0.25) < period / 50 else indices[:0]


def find_wrap_periods(dataset: Dataset) -> dict[str, float]:
    """For every joint that wraps, one turn in its unit: 2 pi or 360."""
    spans = np.ptp(concatenate_states(dataset.episodes), axis=0)
    return {
        name: period
        for index, name in enumerate(dataset.joint_names)
        for period in (2 * math.pi, 360.0)
        if 0.9 * period < spans[index] < 1.001 * period
        and any(len(find_wraps(episode.state[:, index], period)) for episode in dataset.episodes)
    }


def unwrap_joints(dataset: Dataset, periods: dict[str, float]) -> Dataset:
    """Make those joints continuous. Every episode starts on the turn nearest to the middle of the joint's range.

    Without a robot, that is the turn nearest to the first episode's start.
    """
    turns = np.array([periods.get(name, 0.0) for name in dataset.joint_names])
    centers = dataset.episodes[0].state[0]
    if dataset.robot:
        by_name = dict(zip(dataset.robot.joint_names, dataset.robot.position_limits.mean(axis=1), strict=True))
        centers = np.array([by_name[name] for name in dataset.joint_names])
    episodes = []
    for episode in dataset.episodes:
        state = episode.state.copy()
        for index in np.flatnonzero(turns):
            state[:, index] = np.unwrap(state[:, index], period=turns[index])
        state += shift_to_nearest_turn(state[0], centers, turns) - state[0]
        action = shift_to_nearest_turn(episode.action, state, turns).astype(episode.action.dtype)
        episodes.append(replace(episode, state=state, action=action))
    return replace(dataset, episodes=episodes)
