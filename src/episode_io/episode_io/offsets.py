"""Datasets whose actions are offsets from the same frame's state. LeRobot's metadata does not record that."""

from dataclasses import replace

import numpy as np

from episode_io.dataset import Dataset, concatenate_actions, concatenate_states
from policy_core.errors import UnderstudyError


def convert_to_absolute_actions(dataset: Dataset, offsets: str | None) -> Dataset:
    """`offsets` is `all`, `none`, or comma-separated joint names. With None, apparent offsets raise an error."""
    joint_names = dataset.joint_names
    actions = concatenate_actions(dataset.episodes)
    state_distances = np.abs(actions - concatenate_states(dataset.episodes)).mean(axis=0)
    magnitudes = np.abs(actions).mean(axis=0)
    if offsets is None:
        is_suspect = state_distances > 2 * magnitudes
        if 2 * is_suspect.sum() > len(joint_names):
            raise UnderstudyError(
                f"The actions of {dataset.root} lie nearer to zero than to its states, as offsets would. "
                f"If they are, pass --offsets {','.join(np.array(joint_names)[is_suspect])}; if not, --offsets none"
            )
        return dataset
    names = {"all": joint_names, "none": []}.get(offsets, [name.strip() for name in offsets.split(",")])
    if unknown_names := [name for name in names if name not in joint_names]:
        raise UnderstudyError(
            f"--offsets names '{unknown_names[0]}'. The dataset's joints are {', '.join(joint_names)}"
        )
    is_relative = np.isin(joint_names, names)
    if (is_contradicted := is_relative & (5 * state_distances < magnitudes)).any():
        joint_name = joint_names[is_contradicted.argmax()]
        raise UnderstudyError(f"The actions of {joint_name} follow its states, so they are not offsets")
    episodes = [replace(episode, action=episode.action + episode.state * is_relative) for episode in dataset.episodes]
    return replace(dataset, episodes=episodes)
