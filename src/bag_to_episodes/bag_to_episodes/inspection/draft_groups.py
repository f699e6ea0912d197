"""Drafts a robot file's groups: their drivers, units, grippers and limits."""

import math
import re
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from bag_to_episodes.bags.message_types import FLOAT_ARRAY, JOINT_STATE, JOINT_TRAJECTORY, MULTI_DOF
from bag_to_episodes.inspection.draft_commands import CommandMatch, match_command
from bag_to_episodes.inspection.draft_states import (
    GRID_RATE,
    MAX_RADIANS,
    StateStream,
    choose_state_streams,
    read_state_stream,
)
from bag_to_episodes.inspection.statistics import TopicStatistics
from policy_core.errors import UnderstudyError

PLACEHOLDER_TOPIC = "/fill_in"
Unit = Literal["rad", "deg"]
_COMMAND_TYPES = {
    JOINT_TRAJECTORY: "joint_trajectory",
    MULTI_DOF: "multi_dof",
    JOINT_STATE: "joint_state",
    FLOAT_ARRAY: "float_array",
}
_COMMAND_WORDS = re.compile("command|cmd|target|goal|reference|desired|setpoint")
_DERIVATIVE_WORDS = re.compile("velocit|effort|torque|twist|wrench|delta")
_GRIPPER_WORDS = re.compile("grip|finger|jaw|claw|thumb|knuckle", re.IGNORECASE)
_GENERIC_WORDS = re.compile(
    r"joints?|states?|commands?|cmd|trajectory|traj|controller|position|image|raw|rect|colou?r|rgb|camera|action|goals"
)
_MAX_ARM_JOINT_COUNT = 8
_GRIPPER_STROKE_SECONDS = 0.25


def create_name(topic: str, default: str, existing_names: Collection[str]) -> str:
    tokens = [token for token in re.findall("[A-Za-z][A-Za-z0-9]*", topic) if not _GENERIC_WORDS.fullmatch(token)]
    name = "_".join(dict.fromkeys(tokens)) or default
    return name if name not in existing_names else f"{name}_{len(existing_names) + 1}"


def is_command(name: str, topic: TopicStatistics) -> bool:
    return topic.message_type in (JOINT_TRAJECTORY, MULTI_DOF) or bool(_COMMAND_WORDS.search(name))


def draft_groups(topics: dict[str, TopicStatistics], state_unit: Unit | None, warnings: list[str]) -> dict[str, Any]:
    """A group is the joints with the same state and command topics. Assumptions and omissions go into `warnings`."""
    topics = {name: topic for name, topic in topics.items() if topic.joint_names and not name.endswith("policy/chunk")}
    commands = {name: topic for name, topic in topics.items() if is_command(name, topic)}
    states = [name for name, topic in topics.items() if topic.message_type == JOINT_STATE and name not in commands]
    warnings += [
        f"{name} has no joint names, so its joints are numbered" for name in states if topics[name].is_nameless
    ]
    drafter = _GroupDrafter(commands, state_unit, warnings)
    for stream in choose_state_streams([read_state_stream(name, topics[name], warnings) for name in states], warnings):
        drafter.add_stream(stream)
    drafter.report_unused_commands()
    return drafter.groups


class _GroupDrafter:
    def __init__(self, commands: dict[str, TopicStatistics], state_unit: Unit | None, warnings: list[str]) -> None:
        self.groups: dict[str, Any] = {}
        self._commands = commands
        self._state_unit = state_unit
        self._warnings = warnings
        self._drafted_joints: set[str] = set()
        self._commanded_joints: set[str] = set()
        self._used_topics: set[str] = set()
        self._rejected: dict[str, tuple[CommandMatch, str]] = {}

    def add_stream(self, state: StateStream) -> None:
        free_joints = [joint for joint in state.series if joint not in self._drafted_joints]
        if repeated := [joint for joint in state.series if joint not in free_joints]:
            self._warnings.append(f"left out {', '.join(repeated)} on {state.topic}, since a faster topic reports them")
        self._drafted_joints.update(free_joints)
        matches = self._match_commands(state, free_joints)
        grippers = {joint for topic, match in matches.items() for joint in _find_grippers(state, topic, match)}
        uncommanded = [joint for joint in free_joints if joint not in self._commanded_joints]
        named_grippers = set(filter(_GRIPPER_WORDS.search, uncommanded))
        arm_joints = [joint for joint in free_joints if joint not in grippers | named_grippers]
        unit = self._state_unit or _infer_unit(state, arm_joints)
        if unit == "deg" and not self._state_unit:
            self._warnings.append(f"{state.topic} has positions above 4 pi, so its unit is taken as deg")
        # Beside a commanded gripper, the others are most likely its passive linkage.
        grippers |= set() if grippers else named_grippers
        scaled = {
            joint
            for joint in free_joints
            if (unit == "rad" or joint not in arm_joints) and state.magnitudes[joint] > MAX_RADIANS
        }
        for topic, match in sorted(matches.items(), key=lambda item: min(map(free_joints.index, item[1].joints))):
            self._add_group(state, match.joints, unit, grippers, scaled, topic, match)
        for joints in [
            [joint for joint in uncommanded if joint not in scaled],
            *([joint] for joint in uncommanded if joint in scaled),
        ]:
            if joints:
                self._add_group(state, joints, unit, grippers, scaled, "", None)

    def _match_commands(self, state: StateStream, free_joints: list[str]) -> dict[str, CommandMatch]:
        matches = {}

        def get_priority(topic: str) -> tuple[bool, int]:
            command = self._commands[topic]
            return command.is_nameless, -len(command.joint_names) if command.is_nameless else 0

        for topic in sorted(self._commands, key=get_priority):
            command = self._commands[topic]
            if _DERIVATIVE_WORDS.search(topic) and command.message_type != JOINT_TRAJECTORY:
                continue
            if command.is_nameless and topic in self._used_topics:
                continue
            candidates = [joint for joint in free_joints if joint not in self._commanded_joints]
            if not (match := match_command(command, state, candidates)):
                continue
            # `convert` tests a trajectory against the state, as its controller would interpolate it.
            reasons = [
                f"the command of {match.joints[index]} {reason}"
                for index, category, reason in match.mismatches
                if command.message_type != JOINT_TRAJECTORY and (category != "tracking" or command.is_nameless)
            ]
            if match.ambiguous and match.joints != [joint for joint in state.series if joint in match.joints]:
                reasons.append(f"the data does not show the order of {', '.join(match.ambiguous)}")
            if reasons:
                self._rejected[topic] = match, f"{topic} does not match {state.topic}: {'; '.join(reasons[:4])}"
                continue
            if match.ambiguous:
                self._warnings.append(
                    f"{topic} has no joint names, and the data does not distinguish {', '.join(match.ambiguous)}: "
                    "they are in the state's order. Check that against the controller"
                )
            matches[topic] = match
            self._used_topics.add(topic)
            self._commanded_joints.update(match.joints)
        return matches

    def report_unused_commands(self) -> None:
        for topic in self._commands:
            if topic in self._used_topics:
                continue
            if topic not in self._rejected:
                self._warnings.append(f"left out {topic}: it holds no positions for joints that lack a command topic")
                continue
            match, reason = self._rejected[topic]
            is_velocity = any(mismatch.category == "velocity" for mismatch in match.mismatches)
            if not is_velocity and not self._commanded_joints.issuperset(match.joints):
                raise UnderstudyError(f"{reason}. To draft without one of these topics, pass --leave-out with it")
            self._warnings.append(f"left out {reason}")

    def _add_group(
        self,
        state: StateStream,
        joints: list[str],
        unit: Unit,
        grippers: set[str],
        scaled: set[str],
        topic: str,
        match: CommandMatch | None,
    ) -> None:
        is_scaled = scaled.issuperset(joints)
        name = create_name(topic or (joints[0] if is_scaled else state.topic), "arm", self.groups)
        factor = math.pi / 180 if unit == "deg" else 1.0
        if is_scaled:
            magnitude = max(state.magnitudes[joint] for joint in joints)
            factor = 1 / (100 if magnitude <= 110 else 10 ** math.ceil(math.log10(magnitude)))
            self._warnings.append(f"{', '.join(joints)} is not taken as an angle: `scale` divides it by {1 / factor:g}")
        elif mixed := [joint for joint in joints if joint in scaled]:
            self._warnings.append(f"{', '.join(mixed)} shares {topic} with angles, so it keeps its driver's proportion")
        command: dict[str, Any] = {"topic": f"{PLACEHOLDER_TOPIC}/{name}"}
        if not match:
            self._warnings.append(
                f"no command was recorded for {', '.join(joints)}. Fill it in, or delete passive joints"
            )
        elif topic.endswith("/goals") and len(joints) == 1:
            command = {"topic": topic.removesuffix("/goals"), "type": "gripper_action"}
            self._warnings.append(
                f"a bag does not show the type of the action {command['topic']}. "
                "For control_msgs/ParallelGripperCommand, change gripper_action to parallel_gripper_action"
            )
        else:
            command = {"topic": topic, "type": _COMMAND_TYPES[self._commands[topic].message_type]}
        self.groups[name] = {
            "state": {"topic": state.topic} | _describe_unit(factor),
            "command": command | _describe_unit(factor * (match.factor if match else 1)),
            "joints": {joint: _draft_joint(state, joint, factor, match, joint in grippers) for joint in joints},
        }
        if marked := [joint for joint in joints if joint in grippers]:
            self._warnings.append(
                f"{', '.join(marked)}: taken as a gripper, exempt from max_jump and max_tracking_error"
            )
        if wrapped := [joint for joint in joints if joint in state.continuous]:
            self._warnings.append(f"{', '.join(wrapped)}: taken as continuous, since the state wraps by one turn")


def _infer_unit(state: StateStream, arm_joints: list[str]) -> Unit:
    if not arm_joints:
        return "rad"
    large = [joint for joint in arm_joints if state.magnitudes[joint] > MAX_RADIANS]
    small = [joint for joint in arm_joints if state.magnitudes[joint] <= 2 * math.pi]
    has_motion = any(np.ptp(state.series[joint][1]) > 0.05 for joint in small)
    if large and has_motion and len(large) + len(small) == len(arm_joints) and len(small) >= 3 * len(large):
        raise UnderstudyError(
            f"the unit of {state.topic} is ambiguous: {', '.join(large)} exceeds 4 pi, and the others not 2 pi. "
            "Pass --state-unit deg if all are in degrees, or --state-unit rad if that is a gripper in its own unit"
        )
    return "deg" if large else "rad"


def _describe_unit(factor: float) -> dict[str, Any]:
    """The keys of a driver topic whose numbers are multiplied by `factor`."""
    if math.isclose(factor, 1):
        return {}
    return {"unit": "deg"} if math.isclose(factor, math.pi / 180) else {"scale": float(f"{1 / factor:.9g}")}


def _is_stepped(targets: np.ndarray) -> bool:
    """Whether a joint's command switches between at most three levels."""
    return 2 <= len(np.unique(targets[~np.isnan(targets)])) <= 3


def _find_grippers(state: StateStream, topic: str, match: CommandMatch) -> list[str]:
    """By name, by commands that step while the rest of the group's do not, or by fingers that stall."""
    if len(match.joints) == 1 and (topic.endswith("/goals") or _GRIPPER_WORDS.search(topic)):
        return match.joints
    measured = state.sample_positions(match.joints, state.grid)
    is_stepped = np.array([_is_stepped(column) for column in match.targets.T])
    is_smooth = np.array([len(np.unique(column[~np.isnan(column)])) > 10 for column in match.targets.T])
    window = GRID_RATE // 2
    is_stalled = np.zeros(len(match.joints), bool)
    if len(measured) > window:
        spans = np.ptp(np.lib.stride_tricks.sliding_window_view(measured, window, axis=0), axis=2)
        errors = np.abs(match.targets - measured)[: len(spans)]
        min_errors = np.maximum(np.ptp(match.extremes, axis=0), np.ptp(measured, axis=0).max() / 2) / 10
        is_stalled = ((errors > min_errors) & (spans < errors / 10)).any(axis=0)
    is_gripper = is_stepped & (is_smooth.any() | (len(match.joints) <= 2) & is_stalled)
    if len(match.joints) == 1 or (len(match.joints) > _MAX_ARM_JOINT_COUNT and is_stalled.sum() >= 3):
        is_gripper |= is_stalled
    elif is_stalled.sum() == 1:  # a gripper is the last joint of its arm
        is_gripper[-1] |= is_stalled[-1] and len(match.joints) > 6
    return [joint for joint, flag in zip(match.joints, is_gripper, strict=True) if flag or _GRIPPER_WORDS.search(joint)]


def _draft_joint(
    state: StateStream, joint: str, factor: float, match: CommandMatch | None, is_gripper: bool
) -> dict[str, Any]:
    values = state.series[joint][1]
    is_stepped = False
    if match and joint not in state.continuous:
        column = match.joints.index(joint)
        values = np.append(values, match.extremes[:, column])
        is_stepped = len(match.joints) == 1 or _is_stepped(match.targets[:, column])
    lower = float(factor * values.min())
    upper = float(factor * values.max())
    margin = math.pi if joint in state.continuous else 0.1 + (upper - lower) / 10
    velocity = max(1.2 * factor * state.max_speeds[joint], 0.2)
    ramp_rate = 4
    if is_gripper and upper - lower > 0.01:
        margin = (upper - lower) / 10
    if is_gripper and is_stepped:
        velocity = max(velocity, (upper - lower) / _GRIPPER_STROKE_SECONDS)
        ramp_rate = 20
    digits = 3 if is_gripper else 2
    velocity = round(velocity, 2)
    limits: dict[str, Any] = {
        "position": [round(lower - margin, digits), round(upper + margin, digits)],
        "velocity": velocity,
        "acceleration": round(ramp_rate * velocity, 2),
        "jerk": round(10 * ramp_rate * velocity, 1),
    }
    if is_gripper:
        limits["gripper"] = True
    if joint in state.continuous:
        limits["continuous"] = True
    return limits
