"""Checks a bag's states and commands against each other, and against the robot file."""

from collections import defaultdict

import numpy as np

from bag_to_episodes.alignment.targets import RecordedCommand
from bag_to_episodes.alignment.topics import RobotTopics
from episode_io.quality.command_checks import CommandCheck, get_tracking_tolerances
from episode_io.quality.motion_checks import find_distant_values
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import JointGroupConfig, RobotConfig

_MAX_DISTANT_FRACTION = 0.05
_FIXES = {
    "order": "List the joints of groups.{group} in the controller's order",
    "unit": "Check the unit and scale of groups.{group}.state and groups.{group}.command",
    "velocity": "Set groups.{group}.command.topic to a topic of positions",
    "reversed": "Set groups.{group}.state.topic to the topic of the arm that is commanded",
    "tracking": (
        "Check the topics, joint order and units of groups.{group}. "
        "If the error is normal for it, raise max_tracking_error or set `gripper: true` on the joint"
    ),
}


def require_in_range(name: str, group: JointGroupConfig, key: str, values: np.ndarray) -> None:
    """`values` is (rows, joints), and `key` is "state" or "command"."""
    limits = group.get_limits("position")
    for row, index in np.argwhere(find_distant_values(values, limits))[:1]:
        topic = group.state.topic if key == "state" else group.command.recorded_topic
        lower, upper = limits[index]
        raise UnderstudyError(
            f"the {key} of {list(group.joints)[index]} on {topic} reaches {values[row, index]:.4g}, far outside "
            f"[{lower:g}, {upper:g}]. Check groups.{name}.{key}.unit and the joint's limits"
        )


def drop_distant_commands(name: str, group: JointGroupConfig, commands: list[RecordedCommand]) -> list[str]:
    """Remove rare commands far outside the position limits from `commands`, and return a warning. Raises for many."""
    if not commands:
        return []
    positions = np.concatenate([command.positions for command in commands])
    positions[:, [joint.continuous for joint in group.joints.values()]] = np.nan
    command_indices = np.repeat(np.arange(len(commands)), [len(command.positions) for command in commands])
    distant = set(command_indices[find_distant_values(positions, group.get_limits("position")).any(axis=1)].tolist())
    if len(distant) > _MAX_DISTANT_FRACTION * len(commands):
        require_in_range(name, group, "command", positions)
    commands[:] = [command for index, command in enumerate(commands) if index not in distant]
    return (
        [f"{group.command.recorded_topic}: dropped {len(distant)} commands far outside the limits"] if distant else []
    )


def find_target_errors(topics: RobotTopics, states: list[np.ndarray], targets: list[np.ndarray]) -> list[str]:
    """One message per group and category of mismatch. `states` and `targets` are by episode."""
    robot = topics.robot
    tolerances = get_tracking_tolerances(robot)
    group_names = [name for name, group in robot.groups.items() for _ in group.joints]
    reasons = defaultdict(list)
    for index, category, reason in CommandCheck(
        states, targets, robot.fps, robot.joint_names, tolerances, group_names
    ).find_mismatches():
        reasons[group_names[index], category].append(f"the command of {robot.joint_names[index]} {reason}")
    return [
        f"{topics.commands[name]} does not match {topics.states[name]}: {'; '.join(texts)}. "
        + _FIXES[category].format(group=name)
        for (name, category), texts in reasons.items()
    ]


def find_missing_goals(robot: RobotConfig, states: list[np.ndarray], targets: list[np.ndarray]) -> list[str]:
    """A message for every gripper that moves without a command. Its next state as the action would give no force."""
    messages = []
    for name, group in robot.groups.items():
        for index in np.flatnonzero(group.gripper_mask):
            joint = list(group.joints)[index]
            column = robot.columns[name].start + index
            masks = [np.isnan(episode[:, column]) for episode in targets]
            max_fraction = 0.02 if all(mask.all() for mask in masks) else 0.25
            max_range = max_fraction * np.ptp(group.joints[joint].position)
            for state, is_unset in zip(states, masks, strict=True):
                runs = np.split(np.arange(len(state)), np.flatnonzero(np.diff(is_unset)) + 1)
                if any(is_unset[run[0]] and np.ptp(state[run, column]) > max_range for run in runs):
                    messages.append(
                        f"gripper {joint} moves without a matching command on {group.command.recorded_topic}, so a "
                        f"policy would close it with no force. Record each goal there as {group.command.message_type}"
                    )
                    break
    return messages
