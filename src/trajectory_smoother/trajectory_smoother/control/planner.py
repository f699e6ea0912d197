"""Ruckig's time-optimal trajectories to a stop or to a position, from any state within the limits."""

import numpy as np
from ruckig import ControlInterface, InputParameter, Result, Ruckig, RuckigError, Synchronization, Trajectory

from trajectory_smoother.control.limits import Limits


class PlanningError(Exception):
    """Ruckig found no trajectory."""


class Planner:
    """Joints are planned independently, so that a slow one does not delay the others.

    A `state` is (3, joints): position, velocity and acceleration.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._joint_count = len(limits.velocity)
        self._ruckig = Ruckig(self._joint_count)
        self._move_input = InputParameter(self._joint_count)
        self._stop_input = InputParameter(self._joint_count)
        self._stop_input.control_interface = ControlInterface.Velocity
        for parameters in self._move_input, self._stop_input:
            parameters.synchronization = Synchronization.No
            parameters.max_velocity = limits.velocity.tolist()
            parameters.max_acceleration = limits.acceleration.tolist()
            parameters.max_jerk = limits.jerk.tolist()

    def plan_stop(self, state: np.ndarray) -> tuple[Trajectory, np.ndarray]:
        """The trajectory, and (joints,) whether it stays within the position limits."""
        trajectory = self._solve_trajectory(self._stop_input, state)
        # Ruckig's extrema of a stop always include position 0. A joint whose deceleration cannot return to 0 before its
        # velocity does reverses once, while its jerk is at the limit; otherwise the extremum is the final position.
        position, velocity, acceleration = state
        jerk = self._limits.jerk
        discriminant = acceleration**2 - 2 * jerk * np.abs(velocity)
        is_reversing = (velocity * acceleration < 0) & (discriminant > 0)
        time = np.where(is_reversing, (np.abs(acceleration) - np.sqrt(np.abs(discriminant))) / jerk, 0.0)
        extremum = position + time * (velocity + time * (acceleration / 2 + time * np.sign(velocity) * jerk / 6))
        return trajectory, self._limits.is_in_range(np.array([extremum, trajectory.at_time(trajectory.duration)[0]]))

    def plan_move(self, state: np.ndarray, target: np.ndarray) -> tuple[Trajectory, np.ndarray]:
        """The trajectory to rest at `target`, (joints,), and (joints,) whether it stays within the position limits."""
        self._move_input.target_position = target.tolist()
        trajectory = self._solve_trajectory(self._move_input, state)
        extrema = np.array([(bounds.min, bounds.max) for bounds in trajectory.position_extrema])
        return trajectory, self._limits.is_in_range(extrema.T)

    def _solve_trajectory(self, parameters: InputParameter, state: np.ndarray) -> Trajectory:
        # Ruckig fails on velocities and accelerations that are rounding errors, such as 1e-14.
        derivatives = np.where(np.abs(state[1:]) < 1e-11, 0.0, state[1:])
        parameters.current_position = state[0].tolist()
        parameters.current_velocity, parameters.current_acceleration = derivatives.tolist()
        trajectory = Trajectory(self._joint_count)
        try:
            result = self._ruckig.calculate(parameters, trajectory)
        except RuckigError as error:
            raise PlanningError(" ".join(str(error).split())[:120]) from None
        if result not in (Result.Working, Result.Finished):
            raise PlanningError(str(result))
        return trajectory
