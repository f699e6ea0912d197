"""Compares the measured positions with the commands that caused them."""

from collections import deque

import numpy as np

from policy_core.robot.schema import RobotConfig
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.stamps import SECOND, to_nanoseconds
from policy_core.status import Condition, StatusCode

_HISTORY_DURATION = 2 * SECOND
_STEP_MARGIN = 0.1
"""An error that exceeds its limit by more than this, and the joint's travel, at once is a faulty measurement."""


class TrackingMonitor:
    """A measurement results from a command that is at most its age plus `command.delay` old.

    So the error is its distance from the range of those commands. A slow or relayed state then adds none.
    """

    def __init__(self, robot: RobotConfig, joints: JointTracker, group_names: list[str]) -> None:
        """Only the joints of `group_names` are checked."""
        groups = robot.groups.values()
        self._robot = robot
        self._joints = joints
        self._commands: deque[tuple[int, np.ndarray]] = deque()
        self._delays = np.array([to_nanoseconds(group.command.delay) for group in groups for _ in group.joints])
        self._velocities = np.concatenate([group.get_limits("velocity") for group in groups])
        self._limits = np.full(len(robot.joint_names), np.inf)
        for name in group_names:
            self._limits[robot.columns[name]] = robot.groups[name].get_tolerances("max_tracking_error")
        self._fault_positions: dict[str, np.ndarray] = {}
        self._released_groups: set[str] = set()

    @property
    def blocked_groups(self) -> list[str]:
        """The groups that exceeded `max_tracking_error`, until `pop_release_target` is called for them."""
        return list(self._fault_positions)

    def add_command(self, now: int, positions: np.ndarray) -> None:
        while self._commands and not 0 <= now - self._commands[0][0] <= _HISTORY_DURATION:
            self._commands.popleft()
        self._commands.append((now, positions))

    def get_command_range(self, now: int) -> np.ndarray:
        """(2, joints) the minimum and maximum command from which a joint's newest measurement can result."""
        stamps, commands = map(np.array, zip(*self._commands, strict=True))
        min_stamps = now - self._delays - self._joints.estimate_ages(now)
        # A command applies until the next one.
        commands = np.where(np.append(stamps[1:], now)[:, None] >= min_stamps, commands, commands[-1])
        return np.array([commands.min(axis=0), commands.max(axis=0)])

    def check_errors(self, now: int) -> Condition | None:
        """Report the joint that is furthest past `max_tracking_error`, and add its group to `blocked_groups`."""
        measured = self._joints.get_positions(now)
        if not (np.abs(measured - self._commands[-1][1]) > self._limits).any():
            return None
        errors = np.nan_to_num(np.abs(measured - np.clip(measured, *self.get_command_range(now))))
        excess = errors - self._limits
        is_plausible = excess < _STEP_MARGIN + self._velocities * self._joints.estimate_ages(now) / SECOND
        for name, columns in self._robot.columns.items():
            if excess[columns].max() > 0 and name not in self._released_groups:
                self._released_groups.add(name)
                if is_plausible[columns].all():
                    self._fault_positions[name] = measured[columns]
        if excess[index := excess.argmax()] <= 0:
            return None
        joint = self._robot.joint_names[index]
        message = f"{joint} is {errors[index]:.3g} from its command; max_tracking_error is {self._limits[index]:g}"
        return Condition(StatusCode.TRACKING_ERROR, joint, message)

    def pop_release_target(self, name: str, now: int) -> np.ndarray:
        """(joints,) the command that stops a blocked group, now at rest, from pushing. A gripper keeps its grip."""
        columns = self._robot.columns[name]
        command = self._commands[-1][1][columns]
        fault_positions = self._fault_positions.pop(name)
        measured = self._joints.get_positions(now)[columns]
        lower = np.fmin(fault_positions, command) - self._limits[columns]
        upper = np.fmax(fault_positions, command) + self._limits[columns]
        keeps_command = self._robot.groups[name].gripper_mask | np.isnan(measured)
        return np.where(keeps_command, command, np.clip(measured, lower, upper))
