"""A task's scripted demonstration, as a policy."""

import numpy as np

from policy_core.chunk import Chunk, Observation
from robot_sim.simulation.simulation import Simulation


class Expert:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._fps = simulation.robot.fps
        self.reset()

    def reset(self) -> None:
        """Plan from the simulation's initial state."""
        targets = self._simulation.task.plan_demonstration(self._fps) / self._simulation.scale
        self._plan = Chunk(0, np.arange(1, len(targets) + 1) / self._fps, targets)
        self._start_stamp: int | None = None

    def predict(self, observation: Observation) -> Chunk:
        if self._start_stamp is None:
            self._start_stamp = observation.stamp
        times = np.arange(self._fps) / self._fps
        return Chunk(observation.stamp, times, self._plan.sample_at(observation.stamp - self._start_stamp, times))


def compute_approach_velocity(
    error: np.ndarray, velocity: np.ndarray, acceleration: np.ndarray, gain: float, fps: int
) -> np.ndarray:
    """The next frame's velocity towards a goal that is `error` away: on every axis, low enough to stop there."""
    target_velocity = gain * error / np.sqrt(1 + gain**2 * np.abs(error) / acceleration)
    return velocity + acceleration * np.tanh(4 * gain * (target_velocity - velocity) / acceleration) / fps
