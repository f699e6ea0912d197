"""The safety states around the tracker. It has no clock: every call is passed `now`, in nanoseconds.

    disarmed, fault --enter_state--> armed     unless a condition prevents it
    disarmed, fault --enter_state--> homing    likewise, but the policy's conditions do not count
    armed, homing ----stop_motion--> disarmed  also on reaching home
    armed, homing ----stop_motion--> fault     with a condition: a watchdog's, an invalid chunk's, or the stop input

`stop_motion` is the only transition from an active state. It brakes, and discards every chunk. So does a handover
between command sources, but the smoother then stays armed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from policy_core.chunk import Chunk
from policy_core.commands.setpoints import Setpoints
from policy_core.control.chunk_checks import check_chunk_path, validate_chunk
from policy_core.errors import UnderstudyError
from policy_core.robot.angles import get_periods, unwrap_path
from policy_core.robot.checks import check_continuity, check_position_limits, check_robot_file
from policy_core.robot.schema import SIM_NAMESPACE, RobotConfig
from policy_core.robot.topics import HOMING_SOURCE, OPERATOR_SOURCE, POLICY_SOURCE, WAITING_SOURCE
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.stamps import SECOND, to_nanoseconds
from policy_core.status import Condition, ConditionError, StatusCode
from trajectory_smoother.control.controller_clock import ControllerClock
from trajectory_smoother.control.group_tracker import GroupTracker
from trajectory_smoother.control.planner import PlanningError
from trajectory_smoother.control.tracker import Tracker, get_speed_factor
from trajectory_smoother.force_monitor import ForceMonitor
from trajectory_smoother.sampler import SetpointSampler
from trajectory_smoother.sources.guard import GuardedSource
from trajectory_smoother.sources.hold import HoldSource
from trajectory_smoother.sources.homing import HomingSource
from trajectory_smoother.sources.interface import CommandSource, NamedChunk
from trajectory_smoother.sources.operator import OperatorSource
from trajectory_smoother.sources.policy import PolicySource
from trajectory_smoother.tracking_monitor import TrackingMonitor

STOP_TOPIC = "smoother/stop"
_STOP_REQUESTED = Condition(StatusCode.STOP_REQUESTED, STOP_TOPIC, f"the stop input on {STOP_TOPIC} is set")
_BRAKING = Condition(StatusCode.BRAKING, "", "the robot is still braking")
_MIN_SPEED_FACTOR = 1e-3
"""Replaces a factor of 0 where a chunk's times are divided by it."""


class SmootherState(StrEnum):
    DISARMED = "disarmed"
    ARMED = "armed"
    HOMING = "homing"
    FAULT = "fault"

    @property
    def is_active(self) -> bool:
        return self in (SmootherState.ARMED, SmootherState.HOMING)


class Smoother:
    def __init__(
        self,
        robot: RobotConfig,
        namespace: str = "",
        sources: Mapping[str, CommandSource] | None = None,
        has_policy: bool = True,
    ) -> None:
        """`namespace` is the drivers', and is empty for a real robot. `sources` are added to the built-in ones."""
        self.robot = robot
        self.has_policy = has_policy
        self.joints = JointTracker(robot, namespace)
        self.forces = ForceMonitor(robot, namespace)
        self.clocks = {name: ControllerClock() for name in robot.groups}
        self.state = SmootherState.DISARMED
        self.fault: Condition | None = None
        self.active_source = ""
        """The name of the source that has control; empty unless the state is active."""
        self.driver_conditions: list[Condition] = []
        """They prevent all motion, and are a fault during any."""
        self.camera_conditions: list[Condition] = []
        """They prevent arming, but are not a fault."""
        self._namespace = namespace
        self._policy = PolicySource()
        self._policy.is_suspended = not has_policy
        self._hold = HoldSource(robot, self.get_positions)
        self._sources: dict[str, CommandSource] = {POLICY_SOURCE: self._policy, WAITING_SOURCE: self._hold}
        self.operator: OperatorSource | None = None
        if robot.operator:
            needs_button = has_policy or bool(robot.operator.button)
            self._sources[OPERATOR_SOURCE] = self.operator = OperatorSource(robot, self.get_positions, needs_button)
        self._sources |= {name: GuardedSource(name, source) for name, source in (sources or {}).items()}
        self._is_stop_set = False
        self._is_handing_over = False
        self._tracker: Tracker | None = None
        self._monitor = TrackingMonitor(robot, self.joints, [])
        self._samplers: dict[str, SetpointSampler] = {}
        self._tick_time = 0
        self._restart_source(0)
        self.reconfigure(robot)

    @property
    def policy_conditions(self) -> list[Condition]:
        """They prevent arming, and are a fault while the policy has control."""
        return self._policy.conditions

    @policy_conditions.setter
    def policy_conditions(self, conditions: list[Condition]) -> None:
        self._policy.conditions = conditions

    @property
    def driving_source(self) -> str:
        """`active_source`, except while the robot brakes for a handover, which is not that source's motion."""
        return WAITING_SOURCE if self._is_handing_over and self.state is SmootherState.ARMED else self.active_source

    @property
    def is_moving(self) -> bool:
        """True until the tick that sends the final positions."""
        return bool(self._tracker and (self._tracker.is_moving(self._tick_time) or self._monitor.blocked_groups))

    @property
    def is_idle(self) -> bool:
        return not self.state.is_active and not self.is_moving

    def reconfigure(self, robot: RobotConfig) -> None:
        """`robot` is the same robot with other smoother settings or, at rest, other drivers."""
        speed = robot.smoother.speed
        is_speed_change = robot.smoother == self.robot.smoother.model_copy(update={"speed": speed})
        if self.state is SmootherState.ARMED and is_speed_change:
            if self._tracker:
                self._tracker.speed = speed
        elif not self.is_idle:
            raise UnderstudyError("disarm, and wait for the robot to stop. Only speed can change while armed")
        else:
            self._tracker = None
        GroupTracker.precompute_gains(robot.smoother)
        self.robot = robot
        self._homing = HomingSource(robot, self.joints, self._namespace == SIM_NAMESPACE)
        self._sources[HOMING_SOURCE] = self._homing

    def get_positions(self, now: int) -> np.ndarray:
        """(joints,) the commanded positions; the measured ones before the first command."""
        return self._tracker.get_positions(now) if self._tracker else self.joints.get_positions(now)

    def get_conditions(self, now: int, state: SmootherState = SmootherState.ARMED) -> list[Condition]:
        """The conditions that prevent entering `state`."""
        if self.state.is_active:
            conflict = Condition(StatusCode.STATE_CONFLICT, self.state, f"the smoother is {self.state}; disarm first")
            return [] if self.state is state else [conflict]
        conditions = [
            *check_robot_file(self.robot, is_real=not self._namespace),
            *self.joints.get_conditions(now),
            *check_position_limits(self.robot, self.joints.get_positions(now)),
            *check_continuity(self.robot, self.joints, now),
            *self.forces.get_conditions(now, state is SmootherState.HOMING),
            *self.driver_conditions,
        ]
        if self._is_stop_set:
            conditions.append(_STOP_REQUESTED)
        if self.is_moving:
            conditions.append(_BRAKING)
        conditions += self._sources[self._select_source(state, now)].get_conditions(now)
        return conditions + self.camera_conditions if state is SmootherState.ARMED else conditions

    def enter_state(self, state: SmootherState, now: int) -> list[Condition]:
        """Arm, or start homing. Returns the conditions that prevent that, if there are any."""
        if state is SmootherState.HOMING and self.is_idle:
            self.forces.allow_retreat()
        if (conditions := self.get_conditions(now, state)) or self.state is state:
            return conditions
        self.forces.start_motion(now)
        self.state = state
        self.fault = None
        self.active_source = self._select_source(state, now)
        self._is_handing_over = False
        self._tracker = None
        self._tick_time = now
        self._restart_source(now)
        for clock in self.clocks.values():
            clock.reset()
        if state is SmootherState.HOMING and (tracker := self._start_tracker(now, self._homing.group_names)):
            # The checks for received chunks do not apply: a home may be all zeros.
            tracker.ensemble.add_chunk(self._homing.poll_chunk(now).chunk)
        return []

    def stop_motion(self, fault: Condition | None = None) -> None:
        """Disarm, or latch `fault`. Braking starts with the next tick."""
        if self.state.is_active:
            self.state = SmootherState.FAULT if fault else SmootherState.DISARMED
            self.fault = fault
            self.active_source = ""
            self._policy.is_suspended = not self.has_policy
            if self.operator:
                self.operator.release_gamepad()
            if self._tracker:
                self._tracker.ensemble.clear()

    def set_stop_input(self, is_set: bool) -> None:
        self._is_stop_set = is_set
        if is_set:
            self.stop_motion(_STOP_REQUESTED)

    def receive_wrench(self, name: str, message: Any, now: int) -> None:
        """For one of `forces.sensor_names`. It is checked at once, since a peak may end before the next tick."""
        self.forces.sensors.add_message(name, message, now)
        if conditions := self.forces.get_conditions(now, self.state is SmootherState.HOMING):
            self.stop_motion(conditions[0])

    def receive_chunk(self, names: Sequence[str], chunk: Chunk, now: int) -> None:
        """Apply a chunk of the policy at once, if the policy has control. `names` are the chunk's columns."""
        if self.active_source == POLICY_SOURCE:
            self._policy.pending_chunk = NamedChunk(names, chunk)
            # If this process was suspended, a new chunk must not hide the timeout that expired meanwhile.
            self._check_watchdogs(now)
            self._poll_source(now)
            self._policy.pending_chunk = None

    def compute_setpoints(self, now: int, groups: Collection[str] | None = None) -> dict[str, Setpoints]:
        """Run one tick for `groups`, by default all. The result omits a group that must receive no command."""
        self._check_watchdogs(now)
        self._poll_source(now)
        if self.is_idle:
            self.joints.center_turns()
        self._tick_time = now
        if not (tracker := self._tracker):
            return {}
        ready_groups = [
            name
            for name, sampler in self._samplers.items()
            if (groups is None or name in groups)
            and (self.state.is_active or not sampler.is_at_rest or name in self._monitor.blocked_groups)
            and self.clocks[name].is_ready(now, 1 / self.robot.smoother.rate)
        ]
        try:
            tracker.replan_groups(now, ready_groups)
        except PlanningError as error:
            self.stop_motion(Condition(StatusCode.PLANNING_FAILED, "", str(error)))
        self._release_blocked_groups(tracker, ready_groups, now)
        setpoints_by_group = {}
        for name, sampler in self._samplers.items():
            motion = tracker.group_trackers[name].motion
            if name in ready_groups:
                if setpoints := sampler.sample_motion(motion, now):
                    setpoints_by_group[name] = self._remove_turn_offsets(name, setpoints)
            elif not self.state.is_active and self.clocks[name].is_pending and motion.get_remaining_time(now) <= 0:
                # A controller that confirms a trajectory much later may have moved. It must not get stale positions.
                sampler.is_at_rest = True
        return setpoints_by_group

    def _select_source(self, state: SmootherState, now: int) -> str:
        if state is SmootherState.HOMING:
            return HOMING_SOURCE
        names = [name for name, source in self._sources.items() if source.is_requesting_control(now)]
        return max(names, key=lambda name: self._sources[name].priority, default=WAITING_SOURCE)

    def _restart_source(self, now: int) -> None:
        """Earlier chunks, timeouts and offsets of the leader no longer count."""
        if self.operator:
            self.operator.reset()
        self._min_chunk_stamp = now
        self._chunk_stamp = now
        self._chunk_receive_time = now

    def _update_active_source(self, now: int) -> None:
        """After a handover, the new source's chunks and timeouts count only once the robot is at rest."""
        if self.operator and self.has_policy and self.robot.operator and self.robot.operator.on_policy_stop == "wait":
            # The policy resumes only after a takeover, so never while nobody watches the robot.
            has_stopped = self._policy.is_suspended or bool(self._policy.conditions)
            self._policy.is_suspended = has_stopped and not self.operator.is_requesting_control(now)
        if (name := self._select_source(self.state, now)) != self.active_source:
            self.active_source = name
            self._is_handing_over = True
            if self._tracker:
                self._tracker.ensemble.clear()
        if self._is_handing_over:
            self._restart_source(now)
            self._is_handing_over = self.is_moving

    def _poll_source(self, now: int) -> None:
        if self.state is not SmootherState.ARMED or self._is_handing_over:
            return
        source = self._sources[self.active_source]
        if not (named_chunk := source.poll_chunk(now)) or named_chunk.chunk.stamp < self._min_chunk_stamp:
            return
        try:
            chunk = self._prepare_chunk(named_chunk, source.topic, now)
        except ConditionError as error:
            self.stop_motion(error.condition)
            return
        is_new = not self._tracker or chunk.stamp > self._chunk_stamp
        if is_new and (tracker := self._tracker or self._start_tracker(now, list(self.robot.groups))):
            if source in (self.operator, self._hold):  # An average with earlier targets would only lag.
                tracker.ensemble.clear()
            tracker.add_chunk(chunk)
            self._chunk_receive_time = now
            self._chunk_stamp = chunk.stamp

    def _prepare_chunk(self, named_chunk: NamedChunk, topic: str, now: int) -> Chunk:
        """The chunk in the robot's joint order, at `smoother.speed`. Raises `ConditionError` if a check fails."""
        chunk = validate_chunk(self.robot, *named_chunk, now, topic).scale_speed(self.robot.smoother.speed)
        if (periods := get_periods(*self.robot.groups.values())).any():
            chunk = replace(chunk, positions=unwrap_path(chunk.positions, self.get_positions(now), periods))
        position_range = self._monitor.get_command_range(now) if self._tracker else [self.joints.get_positions(now)] * 2
        scaled_chunk = chunk.scale_speed(max(get_speed_factor(self.clocks), _MIN_SPEED_FACTOR))
        check_chunk_path(self.robot, scaled_chunk, np.array(position_range), now, topic)
        return chunk

    def _release_blocked_groups(self, tracker: Tracker, ready_groups: list[str], now: int) -> None:
        for name in self._monitor.blocked_groups:
            group_tracker = tracker.group_trackers[name]
            remaining_time = group_tracker.motion.get_remaining_time(now)
            if name in ready_groups and remaining_time <= 0:
                group_tracker.move_to(self._monitor.pop_release_target(name, now), now)
            elif remaining_time < -self.robot.timeouts.joint_state:
                self._monitor.pop_release_target(name, now)  # the controller no longer accepts commands

    def _remove_turn_offsets(self, name: str, setpoints: Setpoints) -> Setpoints:
        """Command every continuous joint on the turn that its driver reports."""
        offsets = self.joints.turn_offsets[self.robot.columns[name]] / self.robot.groups[name].command.factor
        return replace(setpoints, positions=setpoints.positions - offsets) if offsets.any() else setpoints

    def _start_tracker(self, now: int, groups: list[str]) -> Tracker | None:
        """Start at rest at the measured positions."""
        positions = self.joints.get_positions(now)
        try:
            self._tracker = Tracker(self.robot, positions, now, groups, self.clocks)
        except PlanningError:
            message = "Ruckig cannot start from the measured positions"
            self.stop_motion(Condition(StatusCode.PLANNING_FAILED, "", message))
        self._samplers = {name: SetpointSampler(self.robot.groups[name], self.clocks[name]) for name in groups}
        self._monitor = TrackingMonitor(self.robot, self.joints, groups)
        self._monitor.add_command(now, positions)
        return self._tracker

    def _check_watchdogs(self, now: int) -> None:
        tracking_error = None
        if self._tracker:
            was_idle = self.is_idle
            self._tracker.advance_time(now)
            if not was_idle:  # a robot can also collide while it brakes
                self._monitor.add_command(now, self._tracker.get_positions(now))
                tracking_error = self._monitor.check_errors(now)
        if not self.state.is_active:
            return
        self._update_active_source(now)
        if fault := self._find_robot_fault(now) or self._find_source_fault(now) or tracking_error:
            self.stop_motion(fault)
        elif self._tracker and self._tracker.has_plan_ended:
            topic = self._sources[self.active_source].topic
            message = f"the last chunk on {topic} ended before the next one arrived"
            is_armed = self.state is SmootherState.ARMED
            self.stop_motion(Condition(StatusCode.CHUNK_TIMEOUT, topic, message) if is_armed else None)

    def _find_robot_fault(self, now: int) -> Condition | None:
        elapsed = (now - self._tick_time) / SECOND
        if elapsed < 0:
            return Condition(StatusCode.CLOCK_REVERSED, "", f"the clock went back {-elapsed:.2f} s")
        if elapsed > self.robot.timeouts.joint_state + 1 / self.robot.smoother.rate:
            return Condition(StatusCode.DEADLINE_MISSED, "", f"the smoother did not run for {elapsed:.2f} s")
        if (
            conditions := self.joints.get_conditions(now)
            or self.driver_conditions
            or self.forces.sensors.get_conditions(now)
        ):
            return conditions[0]
        for name, clock in self.clocks.items():
            if latency := clock.get_excess_latency():
                topic = self.robot.groups[name].command.topic
                message = f"commands on {topic} start {latency:.2f} s late, or not at all"
                return Condition(StatusCode.COMMAND_LATE, topic, f"{message}; check load, network and clocks")
        return None

    def _find_source_fault(self, now: int) -> Condition | None:
        source = self._sources[self.active_source]
        timeouts = self.robot.timeouts
        if conditions := source.get_conditions(now):
            return conditions[0]
        if self.state is SmootherState.HOMING:
            return None
        if now - self._chunk_receive_time > to_nanoseconds(timeouts.chunk):
            message = f"no fresh chunk on {source.topic} for {timeouts.chunk:g} s"
        elif now - self._chunk_stamp > to_nanoseconds(max_age := timeouts.camera + timeouts.chunk):
            message = f"the newest chunk on {source.topic} is from an observation over {max_age:g} s old"
        else:
            return None
        return Condition(StatusCode.CHUNK_TIMEOUT, source.topic, message)
