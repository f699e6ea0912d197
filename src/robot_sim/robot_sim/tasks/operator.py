"""A task's expert as an operator, who watches a policy and corrects it through the smoother's takeover."""

from collections import deque
from typing import Protocol, runtime_checkable

import numpy as np

from policy_core.chunk import Chunk
from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import OperatorCommandConfig, OperatorConfig
from policy_core.robot.topics import OPERATOR_SOURCE, WAITING_SOURCE
from policy_core.stamps import SECOND
from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.simulation import CONTROL_PERIOD, Simulation
from trajectory_smoother.state_machine import Smoother

_LEADER = OperatorCommandConfig(topic="/leader")
OPERATOR_CONFIG = OperatorConfig(commands=[_LEADER], on_policy_stop="wait")
_STALL_DURATION = SECOND
_STALL_DISTANCE = 0.02
"""Radians. A policy has stalled if no joint moves this far in `_STALL_DURATION`."""
_MAX_POLICY_DURATION = 6 * SECOND


@runtime_checkable
class CorrectableTask(Protocol):
    def is_about_to_fail(self, data: mujoco.MjData) -> bool: ...

    def plan_correction(self, data: mujoco.MjData, commanded: np.ndarray, fps: int) -> np.ndarray:
        """(steps, joints) targets, in the model's units, from `commanded` to the end of the task."""

    def is_on_course(self, data: mujoco.MjData) -> bool:
        """Whether the operator can hand back."""


class ScriptedOperator:
    """It takes over when the task is about to fail, or the policy stalls, stops or takes too long."""

    def __init__(self, simulation: Simulation, smoother: Smoother) -> None:
        if not isinstance(simulation.task, CorrectableTask):
            raise UnderstudyError(f"The expert of {simulation.robot.name}'s task cannot correct a policy")
        self._task = simulation.task
        self._simulation = simulation
        self._smoother = smoother
        self._positions: deque[np.ndarray] = deque(maxlen=_STALL_DURATION // CONTROL_PERIOD)
        self._policy_duration = 0
        self._is_pressed = False
        self._plan: Chunk | None = None

    def send_commands(self, now: int) -> None:
        """Call it once every `CONTROL_PERIOD`."""
        smoother = self._smoother
        simulation = self._simulation
        positions = smoother.get_positions(now)
        if not self._is_pressed:
            self._is_pressed = self._needs_takeover()
        elif self._plan and (now >= self._plan.end or self._task.is_on_course(simulation.data)):
            self._is_pressed = False
            self._plan = None
            self._policy_duration = 0
            self._positions.clear()
        elif not self._plan and smoother.driving_source == OPERATOR_SOURCE:
            fps = simulation.robot.fps
            targets = self._task.plan_correction(simulation.data, positions * simulation.scale, fps) / simulation.scale
            self._plan = Chunk(now, np.arange(len(targets) + 1) / fps, np.vstack([positions, targets]))
        leader = self._plan.sample_at(now) if self._plan else positions
        assert smoother.operator
        smoother.operator.receive_command(
            _LEADER, Setpoints.from_positions(smoother.robot.joint_names, now, leader), now
        )
        smoother.operator.set_button(_LEADER.topic, self._is_pressed)

    def _needs_takeover(self) -> bool:
        if self._smoother.active_source == WAITING_SOURCE:
            return True
        self._policy_duration += CONTROL_PERIOD
        positions = self._positions
        positions.append(self._simulation.joint_positions)
        if self._simulation.task.is_success(self._simulation.data):
            return False
        has_stalled = (
            len(positions) == positions.maxlen and np.abs(positions[-1] - positions[0]).max() < _STALL_DISTANCE
        )
        is_late = self._policy_duration > _MAX_POLICY_DURATION
        return has_stalled or is_late or self._task.is_about_to_fail(self._simulation.data)
