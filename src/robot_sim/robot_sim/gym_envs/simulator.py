"""Creates a Gymnasium environment from its id."""

import importlib.util
from typing import Any

from policy_core.errors import UnderstudyError

_OBSERVATION_TYPES = {
    "gym_pusht": {True: "pixels_agent_pos", False: "environment_state_agent_pos"},
    "metaworld": {True: "pixels_agent_pos", False: "agent_pos"},
}
"""By namespace, the `obs_type` with and without images, where it can change between steps."""
_INSTALLATION_HINT = 'See "Public benchmarks" in docs/evaluating.md'


class GymSimulator:
    """`gymnasium.Env`, which renders an observation only if it is requested to."""

    def __init__(self, env_id: str) -> None:
        module, _, name = env_id.rpartition(":")
        namespace, _, task_name = name.rpartition("/")
        self._observation_types = _OBSERVATION_TYPES.get(namespace)
        options: dict[str, Any] = {"obs_type": self._observation_types[True]} if self._observation_types else {}
        if not importlib.util.find_spec("gymnasium"):
            raise UnderstudyError(f"--env needs the package gymnasium. {_INSTALLATION_HINT}")
        import gymnasium

        try:
            spec: Any = f"{module or namespace}:{name}".removeprefix(":")
            if namespace == "metaworld":
                from robot_sim.gym_envs.meta_world import create_spec

                spec = create_spec(task_name)
            self.env: Any = gymnasium.make(spec, disable_env_checker=True, **options)
        except (ImportError, gymnasium.error.Error) as error:
            raise UnderstudyError(f"Cannot create the environment {env_id}: {error} {_INSTALLATION_HINT}") from error

    def set_rendering(self, is_enabled: bool) -> None:
        if self._observation_types:
            self.env.unwrapped.obs_type = self._observation_types[is_enabled]

    def close(self) -> None:
        self.env.close()
