"""A Gymnasium environment as an `Environment`, without a robot file, a smoother or latency.

Its observation is a dictionary with `agent_pos` and `pixels`, as in LeRobot's environments. Its action is one absolute
target per joint.
"""

import functools
from collections import deque
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from policy_core.chunk import Chunk, Observation
from policy_core.control.unfamiliarity import UnfamiliarityMonitor
from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND, to_nanoseconds
from policy_models.metadata import PolicyMetadata
from robot_sim.gym_envs.simulator import GymSimulator
from robot_sim.tasks.interface import EpisodeLog

_MAX_IMAGE_LAG = 16


def _name_images(pixels: Any, cameras: tuple[str, ...]) -> dict[str, Any]:
    """An environment's only camera has no name, and is the policy's first."""
    return dict(pixels.items()) if hasattr(pixels, "items") else {cameras[0] if cameras else "pixels": pixels}


class GymEnvironment:
    """A step runs the first `replan_steps` targets of a chunk. An unfamiliar scene is counted, and stops nothing."""

    def __init__(self, env_id: str, metadata: PolicyMetadata, replan_steps: int) -> None:
        self._env_id = env_id
        self._metadata = metadata
        self._cameras = tuple(metadata.cameras)
        self._replan_steps = replan_steps
        self._simulator = GymSimulator(env_id)
        self._env = self._simulator.env
        if errors := self._find_mismatches():
            raise UnderstudyError(f"The policy cannot run in {env_id}: {'; '.join(errors)}")

    def _find_mismatches(self) -> list[str]:
        metadata = self._metadata
        spaces = getattr(self._env.observation_space, "spaces", {})
        if "agent_pos" not in spaces or (self._cameras and "pixels" not in spaces):
            return ["the environment's observation is not a dictionary with agent_pos and pixels"]
        errors = []
        shapes = {"agent_pos": spaces["agent_pos"].shape, "action": self._env.action_space.shape}
        for name, shape in shapes.items():
            if shape != (len(metadata.joint_names),):
                errors.append(f"it has {len(metadata.joint_names)} joints, and the environment's {name} is {shape}")
        available_cameras = _name_images(spaces.get("pixels"), self._cameras)
        errors += [f"the environment has no camera {name}" for name in self._cameras if name not in available_cameras]
        if (fps := self._env.metadata.get("render_fps", metadata.fps)) != metadata.fps:
            errors.append(f"it was trained at {metadata.fps:g} Hz, and the environment runs at {fps:g} Hz")
        if metadata.needs_goal or metadata.features:
            errors.append("it needs a goal image or a sensor")
        if self._replan_steps > metadata.step_count:
            errors.append(f"its chunks have {metadata.step_count} steps, and --replan-steps is {self._replan_steps}")
        if not self._env.spec.max_episode_steps:
            errors.append("the environment has no max_episode_steps")
        return errors

    def reset(self, *, seed: int) -> tuple[Observation, dict[str, Any]]:
        self._seed = seed
        self._states: list[np.ndarray] = []
        self._earlier_pixels: deque[Any] = deque(maxlen=_MAX_IMAGE_LAG)
        self._actions: list[np.ndarray] = []
        self._max_reward = -np.inf
        self._is_success = False
        self._monitor = UnfamiliarityMonitor()
        self._was_unfamiliar = False
        self._simulator.set_rendering(bool(self._cameras))
        self._observation, _ = self._env.reset(seed=seed)
        return self._create_observation(), {}

    def step(self, action: Chunk) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._monitor.update_state(action, limit=1)
        self._was_unfamiliar |= bool(self._monitor.conditions)
        space = self._env.action_space
        targets = action.positions[: self._replan_steps].clip(space.low, space.high).astype(space.dtype)
        for step_number, target in enumerate(targets, 1):
            self._states.append(np.array(self._observation["agent_pos"], float))
            self._actions.append(target)
            # A family that takes whole frames may take consecutive ones.
            if takes_whole_frames := bool(self._metadata.image_sizes):
                self._earlier_pixels.appendleft(self._observation["pixels"])
            self._simulator.set_rendering(bool(self._cameras) and (takes_whole_frames or step_number == len(targets)))
            self._observation, reward, is_terminated, is_truncated, info = self._env.step(target)
            self._max_reward = max(self._max_reward, float(reward))
            if "is_success" not in info:
                raise UnderstudyError(f"{self._env_id} does not report is_success in its info")
            self._is_success |= bool(info["is_success"])
            if is_terminated or is_truncated:
                return Observation({}, self._states[-1]), float(reward), is_terminated, is_truncated, self._get_info()
        return self._create_observation(), float(reward), False, False, {}

    def close(self) -> None:
        self._simulator.close()

    def _get_stamp(self, step_index: int) -> int:
        return to_nanoseconds(1 + step_index / self._metadata.fps)

    def _create_observation(self) -> Observation:
        images = _name_images(self._observation["pixels"], self._cameras) if self._cameras else {}
        state = np.array(self._observation["agent_pos"], float)
        observation = Observation(images, state, self._get_stamp(len(self._states)))
        if not (pixels := list(self._earlier_pixels)):
            return observation
        return replace(
            observation,
            state_history=np.array([state, *self._states[::-1][: len(pixels)]]),
            get_earlier_images=lambda lag: _name_images(pixels[min(lag, len(pixels)) - 1], self._cameras),
        )

    def _get_info(self) -> dict[str, Any]:
        stamps = np.array([self._get_stamp(index) for index in range(len(self._states))])
        actions = np.array(self._actions)
        replay = _EpisodeReplay(self._env_id, self._seed, actions, self._cameras, self._metadata.fps)
        return {
            "is_success": self._is_success,
            "failure": f"max reward {self._max_reward:.3g}",
            "metrics": {"max_reward": self._max_reward, "judged_unfamiliar": self._was_unfamiliar},
            "log": EpisodeLog(stamps, np.array(self._states), actions.astype(float), [], replay.render_images),
        }


@dataclass(frozen=True, eq=False)
class _EpisodeReplay:
    """Renders an episode's images on demand, in any process, by repeating its actions from its seed."""

    env_id: str
    seed: int
    actions: np.ndarray
    cameras: tuple[str, ...]
    fps: float

    def render_images(self, stamp: int) -> dict[str, np.ndarray]:
        frames = _render_episode(self)
        return frames[min(round((stamp / SECOND - 1) * self.fps), len(frames) - 1)]


@functools.lru_cache(maxsize=1)
def _render_episode(replay: _EpisodeReplay) -> list[dict[str, np.ndarray]]:
    with closing(GymSimulator(replay.env_id)) as simulator:
        observations = [simulator.env.reset(seed=replay.seed)[0]]
        observations += [simulator.env.step(action)[0] for action in replay.actions]
    return [_name_images(x["pixels"], replay.cameras) if "pixels" in x else {} for x in observations]
