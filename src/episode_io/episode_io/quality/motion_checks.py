"""Checks recorded states and actions. Thresholds are fractions of the joints' ranges, so they apply to any unit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from episode_io.dataset import Dataset, Episode, concatenate_actions, concatenate_states
from episode_io.quality.command_checks import CommandCheck, Mismatch, compute_joint_ranges, get_tracking_tolerances
from episode_io.quality.problems import Problem
from episode_io.quality.wraps import find_wrap_periods
from policy_core.stamps import SECOND

IDLE_TIME = 1.0
_MAX_IDLE_FRACTION = 0.01
_MIN_SPIKE_FRACTION = 0.25
_MAX_LISTED_EPISODES = 12


def find_distant_values(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """True where `values`, (rows, joints), is outside `limits`, (joints, 2), by more than their range."""
    lower, upper = limits.T
    return (values < 2 * lower - upper) | (values > 2 * upper - lower)


def find_idle_frames(episode: Episode) -> np.ndarray:
    """(frames,) True for a frame inside an interval of `IDLE_TIME` in which no joint moves."""
    width = max(round(IDLE_TIME * episode.fps), 1) + 1
    if len(episode) < width:
        return np.zeros(len(episode), bool)
    spans = np.ptp(np.lib.stride_tricks.sliding_window_view(episode.state, width, axis=0), axis=2)
    return (
        np.convolve((spans <= _MAX_IDLE_FRACTION * compute_joint_ranges(episode.state)).all(axis=1), np.ones(width)) > 0
    )


def check_idle_start(episode: Episode) -> list[str]:
    idle_count = int(np.argmin(np.append(find_idle_frames(episode), False)))
    return (
        [f"the robot is still for the first {(idle_count - 1) / episode.fps:.1f} s of an episode"] if idle_count else []
    )


def find_glitch_frames(episode: Episode) -> np.ndarray:
    """(frames,) True for a one-frame spike in the action, or for zeros in several joints whose states are nonzero."""
    action = episode.action
    limit = _MIN_SPIKE_FRACTION * compute_joint_ranges(episode.state)
    padded = np.pad(action, [(1, 1), (0, 0)], "reflect")
    backward_steps = action - padded[:-2]
    forward_steps = action - padded[2:]
    is_distant = np.abs(action - episode.state) > limit
    is_spike = (
        (backward_steps * forward_steps > 0)
        & (np.minimum(np.abs(backward_steps), np.abs(forward_steps)) > limit)
        & is_distant
    )
    is_zeroed = ((action == 0).sum(axis=1) >= min(6, action.shape[1])) & (((action == 0) & is_distant).sum(axis=1) >= 2)
    return is_spike.any(axis=1) | is_zeroed


def format_episode_indices(indices: list[int]) -> str:
    listed = ", ".join(map(str, indices[:_MAX_LISTED_EPISODES]))
    if len(indices) > _MAX_LISTED_EPISODES:
        return f"episode {listed} and {len(indices) - _MAX_LISTED_EPISODES} more"
    return f"episode {listed}"


def find_active_rows(episode: Episode) -> slice:
    """The frames without the idle start and end, but with one idle frame of each. Empty if every frame is idle.

    A target that changes counts as activity, since a gripper's goal precedes its motion.
    """
    is_idle = find_idle_frames(replace(episode, state=np.hstack([episode.state, episode.action])))
    if not len(active := np.flatnonzero(~is_idle)):
        return slice(0, 0)
    return slice(max(int(active[0]) - 1, 0), min(int(active[-1]) + 2, len(episode)))


def find_command_mismatches(dataset: Dataset) -> list[Mismatch]:
    states = [episode.state for episode in dataset.episodes]
    tolerances = np.full(len(dataset.joint_names), np.inf)  # without a robot file, any joint may be a gripper
    group_names = []
    if dataset.robot and set(dataset.robot.joint_names) == set(dataset.joint_names):
        order = [dataset.robot.joint_names.index(name) for name in dataset.joint_names]
        tolerances = get_tracking_tolerances(dataset.robot)[order]
        groups = {joint: name for name, group in dataset.robot.groups.items() for joint in group.joints}
        group_names = [groups[joint] for joint in dataset.joint_names]
    actions = [episode.action for episode in dataset.episodes]
    return CommandCheck(states, actions, dataset.fps, dataset.joint_names, tolerances, group_names).find_mismatches()


def find_motion_problems(dataset: Dataset) -> list[Problem]:
    return [*_check_joints(dataset), *_check_idle_frames(dataset), *_check_recording(dataset)]


def _check_joints(dataset: Dataset) -> Iterator[Problem]:
    names = np.array(dataset.joint_names)
    states = concatenate_states(dataset.episodes)
    joint_ranges = compute_joint_ranges(states)
    is_moving = np.ptp(states, axis=0) > 1e-3 * joint_ranges
    if not is_moving.all():
        advice = "none if the task does not need them. Otherwise record episodes that do, and run `understudy convert`"
        yield Problem("constant", f"these joints never move: {', '.join(names[~is_moving])}", advice=advice)
    is_copied = is_moving & (np.abs(concatenate_actions(dataset.episodes) - states).max(axis=0) <= 1e-6 * joint_ranges)
    if is_copied.any():
        subject = "every action" if (is_copied == is_moving).all() else f"the action of {', '.join(names[is_copied])}"
        text = f"{subject} equals the state of its own frame, which teaches a policy to stand still"
        yield Problem("copied", text, options=["--next-state-action", ",".join(names[is_copied])])
    if periods := find_wrap_periods(dataset):
        text = f"the state of {', '.join(periods)} wraps by one turn, so a policy would average opposite angles"
        yield Problem("wrap", text, options=["--unwrap"])
    elif mismatches := find_command_mismatches(dataset):
        text = "; ".join(f"the action of {names[index]} {reason}" for index, _, reason in mismatches[:8])
        text += ". If the actions are offsets from the state, leave them and pass --offsets to train"
        joints = ",".join(names[mismatch.joint_index] for mismatch in mismatches)
        yield Problem("mismatch", text, options=["--next-state-action", joints])


def _check_idle_frames(dataset: Dataset) -> Iterator[Problem]:
    episodes = dataset.episodes
    idle_masks = {episode.index: find_idle_frames(episode) for episode in episodes}
    if indices := [index for index, is_idle in idle_masks.items() if is_idle.any()]:
        idle_count = sum(map(np.count_nonzero, idle_masks.values()))
        duration = f"{idle_count / dataset.fps:.1f} s, or {idle_count / sum(map(len, episodes)):.0%}"
        options = ["--trim-idle"]
        pause_count = sum(
            idle_masks[episode.index][find_active_rows(episode)].sum() > IDLE_TIME * dataset.fps for episode in episodes
        )
        if 0 < pause_count < len(episodes):
            options += ["--drop-problem", "idle"]
        yield Problem(
            "idle", f"the robot is idle for {duration}, in {format_episode_indices(indices)}", indices, options
        )
    if indices := [index for index, is_idle in idle_masks.items() if is_idle[0]]:
        text = f"the robot is still at the start of {format_episode_indices(indices)}, so a policy may never start"
        yield Problem("still-start", text, indices, ["--trim-idle"])


def _check_recording(dataset: Dataset) -> Iterator[Problem]:
    episodes = dataset.episodes
    glitches = {episode.index: rows for episode in episodes if len(rows := np.flatnonzero(find_glitch_frames(episode)))}
    if indices := list(glitches):
        text = f"{sum(map(len, glitches.values()))} frames have a glitch target, in {format_episode_indices(indices)}"
        yield Problem("glitch", f"{text}; the first is frame {glitches[indices[0]][0]}", indices)
    dropped_counts = {}
    for episode in episodes:
        steps = np.diff([] if episode.stamps is None else episode.stamps) * dataset.fps / SECOND
        if (steps > 1.5).any():
            dropped_counts[episode.index] = (np.rint(steps[steps > 1.5]) - 1).sum()
    if dropped_counts:
        text = f"about {sum(dropped_counts.values()):.0f} frames were dropped, according to the timestamps"
        yield Problem("dropped-frames", text, list(dropped_counts))
    if indices := [episode.index for episode in episodes if episode.origin and episode.origin.is_recovered]:
        yield Problem(
            "recovered", f"{format_episode_indices(indices)} came from a bag that was cut off or damaged", indices
        )


def find_repeated_actions(
    actions: np.ndarray, episode_indices: np.ndarray, threshold: float, keep_ends: bool
) -> np.ndarray:
    """(frames,) the idle frames of `bank filter`: every joint's next action differs by less than `threshold`.

    The last frame of such a run is never True, and with `keep_ends` neither is its first.

    Args:
        actions: (frames, joints).
        episode_indices: (frames,). No run spans two episodes.
    """
    is_repeated = (np.abs(np.diff(actions, axis=0)) < threshold).all(axis=1) & (np.diff(episode_indices) == 0)
    is_idle = np.append(is_repeated, False)
    return is_idle & np.append(False, is_idle[:-1]) if keep_ends else is_idle


def find_zero_actions(actions: np.ndarray, arm_joint_count: int) -> np.ndarray:
    """(frames,) the glitch frames of `bank filter`: the first `arm_joint_count` values of the action are all 0."""
    return ~actions[:, :arm_joint_count].any(axis=1)
