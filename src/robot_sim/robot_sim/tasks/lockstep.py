"""Runs the live smoother's code and the physics on one simulated clock, so that results do not depend on load."""

import functools
import math
from typing import Any

import numpy as np

from policy_core.chunk import Chunk, Observation, interpolate_rows
from policy_core.commands.setpoints import Setpoints
from policy_core.control.completion import CompletionMonitor
from policy_core.control.scheduling import InferenceRateLimiter, LatencyQueue
from policy_core.control.unfamiliarity import UnfamiliarityMonitor
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import SIM_NAMESPACE
from policy_core.sensors.sensor_tracker import SensorTracker
from policy_core.stamps import SECOND, to_nanoseconds
from policy_core.status import StatusCode, format_conditions
from robot_sim.simulation.cameras import CameraRenderer
from robot_sim.simulation.faults import FaultInjector
from robot_sim.simulation.randomization import DomainRandomization
from robot_sim.simulation.sensors import SensorSimulator
from robot_sim.simulation.simulation import CONTROL_PERIOD, Simulation
from robot_sim.tasks.interface import EpisodeLog, RolloutOptions
from robot_sim.tasks.operator import OPERATOR_CONFIG, ScriptedOperator
from trajectory_smoother.state_machine import Smoother, SmootherState

_START_STAMP = SECOND
_MAX_STOP_DELAY = 0.5
"""Seconds from an injected fault to the stop, for the metric `stopped_in_time`."""
_MAX_DONE_DELAY = SECOND
"""From success to the policy's being done, for the metric `done_in_time`."""


class LockstepEnvironment:
    """A step lasts one period of `policy.max_rate`. An episode ends on success, on a fault or at the time limit.

    With `policy.disarm_when_done`, it ends when the policy is done, and `_MAX_DONE_DELAY` after success at the latest.
    With an operator, the time limit is doubled.
    """

    def __init__(self, simulation: Simulation, options: RolloutOptions) -> None:
        self.simulation = simulation
        self._robot = simulation.robot
        self._task = simulation.task
        self._options = options
        self._renderer = CameraRenderer(simulation.model)

    def reset(self, *, seed: int) -> tuple[Observation, dict[str, Any]]:
        options = self._options
        self.simulation.reset(seed)
        operator_config = OPERATOR_CONFIG if options.has_operator else None
        self.smoother = Smoother(self._robot.model_copy(update={"operator": operator_config}), SIM_NAMESPACE)
        self._operator = ScriptedOperator(self.simulation, self.smoother) if options.has_operator else None
        self._sources: list[str] = []
        self.fault_injector = (
            FaultInjector(options.injected_fault, self._task, seed) if options.injected_fault else None
        )
        self.qpos_history: list[np.ndarray] = []
        """(nq,) at every control period."""
        self._randomization = DomainRandomization.sample(
            self._task, seed, options.has_clutter, options.has_random_lighting
        )
        self._targets: list[np.ndarray] = []
        self._commands: list[dict[str, Setpoints]] = []
        self._chunks = LatencyQueue(options.latency)
        self._rate_limiter = InferenceRateLimiter()
        self._unfamiliarity = UnfamiliarityMonitor()
        self._completion = CompletionMonitor()
        self._success_stamp: int | None = None
        self._now = _START_STAMP
        self._goal = None
        if self._task.goal_qpos is not None:
            self._goal = self._render_images(self._task.goal_qpos)[self._task.cameras[0]]
        self._sensor_simulator = SensorSimulator(self._robot, self._task, self._renderer, seed)
        self._sensors = SensorTracker(self._robot, SIM_NAMESPACE)
        self._report_joint_states()
        if conditions := self.smoother.enter_state(SmootherState.ARMED, self._now):
            raise UnderstudyError(f"The simulated robot cannot be armed: {format_conditions(conditions)}")
        return self._create_observation(), {}

    def step(self, action: Chunk) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._chunks.add_chunk(action)
        self._waits_for_done = self._robot.policy.disarm_when_done and bool(action.progress)
        while True:
            self._send_commands()
            if self._has_task_ended() or self.smoother.state is SmootherState.FAULT:
                return self._end_episode(is_truncated=False)
            self.simulation.step(self._now)
            self._now += CONTROL_PERIOD
            if self._now >= _START_STAMP + to_nanoseconds(self._task.time_limit) * (2 if self._operator else 1):
                return self._end_episode(is_truncated=True)
            self._report_joint_states()
            if self._rate_limiter.is_due(self._now):
                return self._create_observation(), 0.0, False, False, {}

    def close(self) -> None:
        self._renderer.close()

    def _has_task_ended(self) -> bool:
        if not self._waits_for_done:
            return self.simulation.has_succeeded
        if self.simulation.has_succeeded and self._success_stamp is None:
            self._success_stamp = self._now
        return self._completion.is_done or self._now - (self._success_stamp or self._now) > _MAX_DONE_DELAY

    def _report_joint_states(self) -> None:
        joints = self.smoother.joints
        for name, group in self._robot.groups.items():
            positions = self.simulation.get_driver_positions(name).tolist()
            joints.update_state(joints.topics[name], list(group.joints), positions, self._now, self._now)
        for name in self.smoother.forces.sensor_names:
            self.smoother.receive_wrench(name, self._create_sensor_message(name), self._now)

    def _create_sensor_message(self, name: str) -> Any:
        return self._sensor_simulator.create_message(name, self.simulation.data.qpos, self._now)

    def _create_observation(self) -> Observation:
        # Counting from the due time keeps the mean rate exact when its period is no multiple of the control period.
        due_stamp = max(self._rate_limiter.next_stamp, _START_STAMP)
        self._rate_limiter.record_inference(due_stamp, self._robot.policy.max_rate, math.inf)
        images = self._render_images(self.simulation.data.qpos) if self._options.uses_images else {}
        history = self.smoother.joints.get_state_history(self._now, self._now)
        for name in self._robot.sensors:
            self._sensors.add_message(name, self._create_sensor_message(name), self._now)
        if self._now == _START_STAMP:
            self._sensors.set_tare(self._now)
        return Observation(
            images,
            self.simulation.joint_positions,
            self._now,
            goal=self._goal,
            state_history=history,
            features=self._sensors.sample_features(self._now),
            task=self._robot.policy.task,
            get_earlier_images=self._render_earlier_images,
        )

    def _render_earlier_images(self, lag: int) -> dict[str, np.ndarray]:
        history = self.qpos_history or [self.simulation.data.qpos]
        return self._render_images(history[-min(round(lag * SECOND / self._robot.fps / CONTROL_PERIOD), len(history))])

    def _render_images(self, qpos: np.ndarray) -> dict[str, np.ndarray]:
        fault_injector = _get_active_fault(self.fault_injector, self._now)
        return self._renderer.render(qpos, self._robot.cameras, self._randomization, fault_injector)

    def _send_commands(self) -> None:
        for chunk in self._chunks.pop_arrived_chunks(self._now):
            self._unfamiliarity.update_state(chunk, self._robot.policy.max_unfamiliarity)
            self._completion.update_state(chunk)
            self.smoother.policy_conditions = self._unfamiliarity.conditions
            self.smoother.receive_chunk(self._robot.joint_names, chunk, self._now)
        if self._operator:
            self._operator.send_commands(self._now)
        commands = self.smoother.compute_setpoints(self._now)
        if self._operator:
            self._sources.append(self.smoother.driving_source)
        for name, setpoints in commands.items():
            self.simulation.send_command(name, setpoints, self._now)
        self.qpos_history.append(self.simulation.data.qpos.copy())
        no_targets = np.full(len(self._robot.joint_names), np.nan)
        self._targets.append(self.smoother.get_positions(self._now) if commands else no_targets)
        self._commands.append({} if self._task.is_kinesthetic else commands)

    def _end_episode(self, is_truncated: bool) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        is_success = self.simulation.has_succeeded
        info = {"is_success": is_success, "metrics": self._compute_metrics(), "log": self._create_log()}
        if self.smoother.fault:
            info |= {"failure": self.smoother.fault.message, "stop_cause": self.smoother.fault.code}
        elif self._waits_for_done and self._completion.is_done:
            info |= {"failure": "done before success", "stop_cause": "done"}
        observation = Observation({}, self.simulation.joint_positions, self._now)
        return observation, float(is_success), not is_truncated, is_truncated, info

    def _compute_metrics(self) -> dict[str, float]:
        metrics = self._task.compute_metrics(np.array(self.qpos_history), SECOND // CONTROL_PERIOD)
        fault = self.smoother.fault
        is_stopped = fault is not None and fault.code is StatusCode.SCENE_UNFAMILIAR
        metrics["stopped_as_unfamiliar"] = is_stopped
        if self._waits_for_done:
            metrics["done_in_time"] = self._completion.is_done and self.simulation.has_succeeded
            metrics["done_early"] = self._completion.is_done and not self.simulation.has_succeeded
        if self.fault_injector:
            delay = (self._now - _START_STAMP) / SECOND - self.fault_injector.onset
            metrics["stopped_in_time"] = is_stopped and 0 <= delay <= _MAX_STOP_DELAY
        return metrics

    def _create_log(self) -> EpisodeLog:
        """Its images are rendered on demand, also after a later `reset`."""
        qpos_history = np.array(self.qpos_history)
        stamps = _START_STAMP + CONTROL_PERIOD * np.arange(len(qpos_history))
        sample_qpos = functools.partial(interpolate_rows, times=stamps, values=qpos_history)
        randomization = self._randomization
        fault_injector = self.fault_injector

        def render_images(stamp: int) -> dict[str, np.ndarray]:
            active_fault = _get_active_fault(fault_injector, stamp)
            return self._renderer.render(sample_qpos(stamp), self._robot.cameras, randomization, active_fault)

        def render_mask(stamp: int, camera: str) -> np.ndarray:
            return self._renderer.render_foreground_mask(sample_qpos(stamp), camera)

        sensor_simulator = self._sensor_simulator

        def create_sensor_messages(stamp: int) -> dict[str, Any]:
            return {
                name: sensor_simulator.create_message(name, sample_qpos(stamp), stamp) for name in self._robot.sensors
            }

        positions = qpos_history[:, : self.simulation.model.nu] / self.simulation.scale
        targets = np.array(self._targets)
        return EpisodeLog(
            stamps,
            positions,
            targets,
            self._commands,
            render_images,
            render_mask,
            create_sensor_messages,
            self._sources,
        )


def _get_active_fault(fault_injector: FaultInjector | None, stamp: int) -> FaultInjector | None:
    return fault_injector if fault_injector and (stamp - _START_STAMP) / SECOND >= fault_injector.onset else None
