"""The checks that the robot file and the measured positions must pass before any motion."""

import numpy as np

from policy_core.robot.schema import RobotConfig
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.status import Condition, StatusCode

RANGE_TOLERANCE = 0.05
"""How far outside its range a joint may be measured at arming. A larger error means wrong units or limits."""
_MIN_JUMP = 0.1


def check_position_limits(robot: RobotConfig, positions: np.ndarray) -> list[Condition]:
    """One condition for every joint of `positions`, (joints,), that is out of range."""
    lower, upper = robot.position_limits.T
    conditions = []
    for index in np.flatnonzero((positions < lower - RANGE_TOLERANCE) | (positions > upper + RANGE_TOLERANCE)):
        joint = robot.joint_names[index]
        message = f"{joint} is at {positions[index]:.3g}, outside [{lower[index]:g}, {upper[index]:g}]"
        conditions.append(Condition(StatusCode.JOINT_OUT_OF_RANGE, joint, message))
    return conditions


def check_continuity(robot: RobotConfig, joints: JointTracker, now: int) -> list[Condition]:
    """Two publishers that disagree make a joint jump repeatedly. A motion could then start from the wrong one."""
    counts = joints.count_jumps(now, _MIN_JUMP)
    conditions = []
    for name, group in robot.groups.items():
        if (group_counts := counts[robot.columns[name]]).max() > 3:
            joint = list(group.joints)[group_counts.argmax()]
            message = f"{joint} jumps repeatedly on {joints.topics[name]}; check for a second publisher"
            conditions.append(Condition(StatusCode.JOINT_DISCONTINUOUS, joint, message))
    return conditions


def check_robot_file(robot: RobotConfig, is_real: bool) -> list[Condition]:
    """Reject a draft on a real robot, and a command by index whose unit or scale is ambiguous."""
    conditions = []
    if robot.draft and is_real:
        message = "the robot file is a draft: enter the real limits, check units and topics, and delete `draft: true`"
        conditions.append(Condition(StatusCode.ROBOT_FILE_DRAFT, robot.name, message))
    for name, group in robot.groups.items():
        for key in "unit", "scale":
            value = getattr(group.state, key)
            is_implicit = key not in group.command.model_fields_set
            if group.command.interface.is_positional and is_implicit and value != getattr(group.command, key):
                message = (
                    f"groups.{name}.state.{key} is {value}, and command.{key} is not set: "
                    f"set it to the {key} that {group.command.topic} takes"
                )
                conditions.append(Condition(StatusCode.DRIVER_MISMATCH, group.command.topic, message))
    return conditions
