"""A task without a physics engine: move every joint to the value that a bar in the image shows."""

from typing import Any

import numpy as np

from policy_core.chunk import Chunk, Observation
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import SECOND
from robot_sim.tasks.interface import RolloutOptions


class ReachEnvironment:
    def __init__(self, robot: RobotConfig) -> None:
        self.robot = robot

    def reset(self, *, seed: int) -> tuple[Observation, dict[str, Any]]:
        self.goal = np.random.default_rng(seed).choice([-0.5, 0.5])
        self._positions = np.zeros(len(self.robot.joint_names))
        self._frame_index = 0
        return self._create_observation(), {}

    def step(self, action: Chunk) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._frame_index += 1
        self._positions = action.positions[0]
        error = float(np.abs(self._positions - self.goal).max())
        is_truncated = self._frame_index == 2 * self.robot.fps
        info = {"is_success": error < 0.1, "metrics": {"final_error": error}}
        return self._create_observation(), -error, False, is_truncated, info

    def close(self) -> None:
        pass

    def _create_observation(self) -> Observation:
        image = np.full((96, 96, 3), self._frame_index, np.uint8)
        column = round(40 + 60 * self.goal)
        image[:, column : column + 16] = 255
        stamp = SECOND + self._frame_index * SECOND // self.robot.fps
        return Observation(dict.fromkeys(self.robot.cameras, image), self._positions, stamp)


class ReachExpert:
    def __init__(self, env: ReachEnvironment) -> None:
        self._env = env

    def reset(self) -> None:
        pass

    def predict(self, observation: Observation) -> Chunk:
        times = np.arange(10) / self._env.robot.fps
        positions = self._env.goal + np.outer(np.exp(-2 * (times + times[1])), observation.state - self._env.goal)
        return Chunk(observation.stamp, times, positions)


class ReachTask:
    @classmethod
    def supports_robot(cls, robot: RobotConfig) -> bool:
        return bool((np.abs(robot.position_limits) >= 0.5).all())

    def create_env(self, robot: RobotConfig, options: RolloutOptions) -> ReachEnvironment:
        if options.latency or options.has_clutter or options.has_random_lighting or options.injected_fault:
            raise UnderstudyError("Task reach needs --latency 0, and takes no --clutter, --lighting or --mishap")
        return ReachEnvironment(robot)

    def create_expert(self, env: ReachEnvironment) -> ReachExpert:
        return ReachExpert(env)
