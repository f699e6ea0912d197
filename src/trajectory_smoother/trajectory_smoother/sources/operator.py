"""An operator as a command source: a leader arm, a gamepad node or MoveIt Servo. docs/correcting.md has the rules."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from policy_core.chunk import Chunk
from policy_core.commands.setpoints import Setpoints
from policy_core.robot.angles import get_periods, shift_to_nearest_turn
from policy_core.robot.schema import OperatorCommandConfig, RobotConfig
from policy_core.stamps import SECOND, to_nanoseconds
from policy_core.status import Condition, StatusCode
from trajectory_smoother.sources.interface import NamedChunk

_CONVERGENCE_RATIO = 0.5
"""The offset that is removed for every radian that the leader travels."""
_DEADBAND = 0.02
"""Radians, or a fraction of a range below 1. Less travel is encoder noise, which must not remove any offset."""
_VELOCITY_FILTER_TIME = 0.04
_EXTRAPOLATION_TIME = 0.15
"""Seconds in which the target's extrapolated velocity decays. A constant target would be followed 0.2 s late."""
_CHUNK_STEP_COUNT = 8


class _JointPath(NamedTuple):
    command: OperatorCommandConfig
    stamps: np.ndarray
    positions: np.ndarray
    expiry_stamp: int


class OperatorSource:
    """The target follows the leader's motion, not its position: the robot moves only while the leader does.

    The offset between the two shrinks as the leader travels, until they agree.
    """

    priority = 100

    def __init__(self, robot: RobotConfig, get_commanded: Callable[[int], np.ndarray], needs_button: bool) -> None:
        """`get_commanded` returns the commanded positions at a time."""
        assert robot.operator
        self._config = robot.operator
        self.topic = self._config.commands[0].topic
        self._robot = robot
        self._get_commanded = get_commanded
        self._timeout = to_nanoseconds(self._config.timeout)
        self._needs_button = needs_button
        self._periods = get_periods(*robot.groups.values())
        self._max_lead = np.concatenate([group.get_tolerances("max_jump") for group in robot.groups.values()]) / 2
        self._limits = robot.position_limits.T
        self._deadband = _DEADBAND * np.ptp(self._limits, axis=0).clip(max=1)
        self._times = np.linspace(0, robot.timeouts.chunk, _CHUNK_STEP_COUNT)
        self._is_gripper = np.concatenate([group.gripper_mask for group in robot.groups.values()])
        self._paths: dict[int, _JointPath] = {}
        self._errors: dict[str, str] = {}
        self._pressed_topics: set[str] = set()
        self._gamepad_press_stamp: int | None = None
        self._gamepad_error = ""
        self.reset()

    def reset(self) -> None:
        """The next chunk starts at the commanded positions, wherever the leader is."""
        self._targets: np.ndarray | None = None

    def set_button(self, topic: str, is_pressed: bool) -> None:
        """From a `Bool`, which holds until the next one on `topic`."""
        (self._pressed_topics.add if is_pressed else self._pressed_topics.discard)(topic)

    def set_gamepad_buttons(self, buttons: Sequence[int], now: int) -> None:
        """From a `Joy`, which must repeat while the button is pressed."""
        assert self._config.button and self._config.button.index is not None
        index = self._config.button.index
        is_valid = index < len(buttons)
        self._gamepad_error = "" if is_valid else f"has {len(buttons)} buttons, and operator.button.index is {index}"
        self._gamepad_press_stamp = now if is_valid and buttons[index] else None

    def release_gamepad(self) -> None:
        """After a stop, so that a gamepad that disconnected with its button pressed does not prevent arming."""
        self._gamepad_press_stamp = None

    def receive_command(self, command: OperatorCommandConfig, setpoints: Setpoints, now: int) -> None:
        """`setpoints` is a message of `command.topic`. Names that are not the robot's are ignored."""
        joint_names = self._robot.joint_names
        columns = {joint_names.index(name): index for index, name in enumerate(setpoints.names) if name in joint_names}
        if not len(setpoints.times):  # As for a trajectory controller, an empty trajectory is a stop.
            self._paths = {joint: path for joint, path in self._paths.items() if path.command != command}
            return
        if not columns or not setpoints.positions.size:
            self._errors[command.topic] = "has no position for any of the robot's joints"
            return
        if (
            not np.isfinite(setpoints.positions[:, list(columns.values())]).all()
            or (np.diff(setpoints.times) <= 0).any()
        ):
            self._errors[command.topic] = "has NaN, infinity or times that do not increase"
            return
        self._errors.pop(command.topic, None)
        start_stamp = now if command.is_stream else min(setpoints.stamp or now, now)
        stamps = start_stamp + SECOND * setpoints.times
        # As a trajectory controller does, it interpolates from the current target to a first point in the future.
        origins = self._sample_leader(now) if stamps[0] > now else None
        for joint, column in columns.items():
            path_stamps, positions = stamps, command.factor * setpoints.positions[:, column]
            if origins is not None:
                path_stamps, positions = np.append(now, stamps), np.append(origins[joint], positions)
            self._paths[joint] = _JointPath(command, path_stamps, positions, max(int(stamps[-1]), now) + self._timeout)

    def is_requesting_control(self, now: int) -> bool:
        is_pressed = bool(self._pressed_topics) or self._gamepad_press_stamp is not None
        return is_pressed or bool(self._gamepad_error) or not self._needs_button

    def get_conditions(self, now: int) -> list[Condition]:
        errors = {topic: (StatusCode.STREAM_INVALID, error) for topic, error in self._errors.items()}
        stale = StatusCode.STREAM_STALE, f"has been silent for over {self._config.timeout:g} s"
        for command in filter(lambda command: command.is_stream, self._config.commands):
            expiry_stamps = [path.expiry_stamp for path in self._paths.values() if path.command.topic == command.topic]
            if not expiry_stamps:
                errors.setdefault(command.topic, (StatusCode.STREAM_MISSING, "has had no message"))
            elif now > min(expiry_stamps):
                errors.setdefault(command.topic, stale)
        if button := self._config.button:
            if self._gamepad_error:
                errors[button.topic] = StatusCode.STREAM_INVALID, self._gamepad_error
            elif self._gamepad_press_stamp is not None and now > self._gamepad_press_stamp + self._timeout:
                errors[button.topic] = stale
        return [Condition(code, topic, f"the operator's {topic} {error}") for topic, (code, error) in errors.items()]

    def poll_chunk(self, now: int) -> NamedChunk:
        commanded = self._get_commanded(now)
        leader = self._sample_leader(now)
        if self._targets is None:
            self._targets = commanded
            self._previous_leader = self._travel_origins = leader
            self._filtered_targets = commanded
            self._poll_stamp = now
        leader = shift_to_nearest_turn(leader, self._previous_leader, self._periods)
        step = leader - self._previous_leader
        # A step that no arm can make is a faulty reading or a restarted leader. It only changes the offset.
        is_followed = (np.abs(step) <= self._max_lead) & ~self._find_idle_joints(now)
        targets = self._targets + np.where(is_followed, step, 0)
        travel = np.abs(leader - self._travel_origins)
        has_traveled = travel > self._deadband
        max_change = np.where(has_traveled & is_followed, _CONVERGENCE_RATIO * travel, 0)
        targets += np.clip(shift_to_nearest_turn(leader, targets, self._periods) - targets, -max_change, max_change)
        # What the robot's limits leave of a fast motion becomes offset, so the robot stops soon after the leader.
        targets = targets.clip(commanded - self._max_lead, commanded + self._max_lead)
        self._targets = targets.clip(np.minimum(self._limits[0], commanded), np.maximum(self._limits[1], commanded))
        self._travel_origins = np.where(has_traveled, leader, self._travel_origins)
        self._previous_leader = leader
        return NamedChunk(self._robot.joint_names, self._extrapolate_targets(self._targets, now))

    def _extrapolate_targets(self, targets: np.ndarray, now: int) -> Chunk:
        """The velocity is the distance from the low-pass filtered targets, divided by the filter's time constant."""
        decay = np.exp(min(self._poll_stamp - now, 0) / SECOND / _VELOCITY_FILTER_TIME)
        self._filtered_targets = targets + decay * (self._filtered_targets - targets)
        self._poll_stamp = now
        velocities = np.where(self._is_gripper, 0, targets - self._filtered_targets) / _VELOCITY_FILTER_TIME
        distances = (_EXTRAPOLATION_TIME * velocities).clip(-self._max_lead, self._max_lead)
        return Chunk(now, self._times, targets - np.outer(np.expm1(-self._times / _EXTRAPOLATION_TIME), distances))

    def _find_idle_joints(self, now: int) -> np.ndarray:
        """bool (joints,): those with no current command."""
        joints = range(len(self._robot.joint_names))
        return np.array([joint not in self._paths or now > self._paths[joint].expiry_stamp for joint in joints])

    def _sample_leader(self, now: int) -> np.ndarray:
        """(joints,) the operator's positions; for a joint with no current command, its target."""
        positions = (self._get_commanded(now) if self._targets is None else self._targets).copy()
        for joint in np.flatnonzero(~self._find_idle_joints(now)).tolist():
            positions[joint] = np.interp(now, self._paths[joint].stamps, self._paths[joint].positions)
        return positions
