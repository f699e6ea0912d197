"""Meta-World's tasks, with camera observations and absolute actions.

Its own actions displace a target that the hand follows. Here an action is that target, as a robot's command would be.
The dynamics, the speed limit, the start states, success and the time limit are unchanged.
"""

import functools
import warnings
import weakref
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict

from policy_core.errors import UnderstudyError
from policy_core.sensors.images import MODEL_SIZE
from robot_sim.simulation.physics import mujoco

_CAMERA = "corner4"
_COSTLY_EFFECTS = [mujoco.mjtRndFlag.mjRND_SHADOW.value, mujoco.mjtRndFlag.mjRND_REFLECTION.value]


def create_spec(task_name: str) -> EnvSpec:
    """For `gymnasium.make`."""
    from metaworld import SawyerXYZEnv

    return EnvSpec(
        f"metaworld/{task_name}",
        functools.partial(MetaWorldEnv, task_name),
        max_episode_steps=SawyerXYZEnv.max_path_length,
    )


class MetaWorldEnv(gymnasium.Env):
    """`agent_pos` and actions are the hand's position in meters, and the gripper's opening from 0 to 1."""

    joint_names = "x", "y", "z", "gripper"

    def __init__(self, task_name: str, obs_type: str) -> None:
        """`obs_type` is `pixels_agent_pos`, or `agent_pos` to skip rendering. It may change between steps."""
        from metaworld import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE as task_types
        from metaworld.policies import ENV_POLICY_MAP

        if task_name not in ENV_POLICY_MAP:
            raise UnderstudyError(f"Meta-World has no task {task_name}. Expected one of: {', '.join(ENV_POLICY_MAP)}")
        expert_type: Any = ENV_POLICY_MAP[task_name]
        task_type: Any = task_types[f"{task_name}-goal-observable"]
        self.obs_type = obs_type
        self._expert = expert_type()
        self._task = task_type(seed=0)
        # By default an instance repeats one layout. With these, every reset samples one from the instance's seed.
        self._task._freeze_rand_vec = False
        self._task.seeded_rand_vec = True
        self._task.model.vis.quality.offsamples = 0
        self._renderer = mujoco.Renderer(self._task.model, MODEL_SIZE, MODEL_SIZE)
        # At the interpreter's exit, the renderer's destructor would run after its OpenGL library is gone.
        self._close_renderer = weakref.finalize(self, self._renderer.close)
        self._renderer.scene.flags[_COSTLY_EFFECTS] = False
        self._target_limits = np.append(self._task.mocap_low, 0), np.append(self._task.mocap_high, 1)
        self.metadata = {"render_fps": self._task.metadata["render_fps"]}
        self.action_space = Box(*self._target_limits, dtype=np.float64)
        self.observation_space = Dict(
            agent_pos=Box(-np.inf, np.inf, (4,), np.float64), pixels=Box(0, 255, (MODEL_SIZE, MODEL_SIZE, 3), np.uint8)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        self._task.seed(seed)
        self._state, info = self._task.reset()
        return self._create_observation(), info

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        displacement = (action[:3] - self._task.data.mocap_pos[0]) / self._task.action_scale
        self._state, reward, _, _, info = self._task.step(np.append(displacement, 1 - 2 * action[3]).clip(-1, 1))
        is_success = bool(info["success"])
        return self._create_observation(), float(reward), is_success, False, {"is_success": is_success}

    def compute_expert_action(self) -> np.ndarray:
        """From the scripted policy of Meta-World's authors, which reads the objects' true positions."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # It warns of every clipped action.
            action = self._expert.get_action(self._state.copy()).astype(float).clip(-1, 1)
        position = self._task.data.mocap_pos[0] + self._task.action_scale * action[:3]
        return np.append(position, (1 - action[3]) / 2).clip(*self._target_limits)

    def close(self) -> None:
        self._close_renderer()

    def _create_observation(self) -> dict[str, np.ndarray]:
        observation = {"agent_pos": self._state[:4].copy()}
        if self.obs_type == "pixels_agent_pos":
            self._renderer.update_scene(self._task.data, _CAMERA)
            observation["pixels"] = self._renderer.render()[::-1, ::-1].copy()  # The camera is mounted upside down.
        return observation
