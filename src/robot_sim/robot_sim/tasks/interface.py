"""The extension point `understudy.tasks`. It assumes neither a physics engine nor a number of joints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from policy_core.chunk import Chunk, Observation, Policy
from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.registry import Registry
from policy_core.robot.schema import RobotConfig

_DEFAULT_TASKS = "hook", "framing", "stack"


@dataclass(frozen=True)
class RolloutOptions:
    latency: float = 0.1
    """Seconds from an observation to the arrival of its chunk."""
    has_clutter: bool = False
    has_random_lighting: bool = False
    injected_fault: str | None = None
    """The value of `--mishap`."""
    uses_images: bool = True
    """Whether the policy reads images. If not, an environment that has its own `log` may omit them."""
    has_operator: bool = False
    """Whether the expert takes over from the policy to correct it."""

    def __str__(self) -> str:
        parts = [f"{self.latency:g} s of delay"]
        if self.has_clutter:
            parts.append("clutter")
        if self.has_random_lighting:
            parts.append("random lighting")
        if self.injected_fault:
            parts.append(f"mishap: {self.injected_fault}")
        return ", ".join(parts)


@dataclass(frozen=True)
class EpisodeLog:
    """The robot's streams during one episode. It stays valid until its environment is closed."""

    stamps: np.ndarray
    """(samples,) nanoseconds, increasing."""
    positions: np.ndarray
    """(samples, joints) measured."""
    targets: np.ndarray
    """(samples, joints) commanded; NaN where there was no command."""
    commands: Sequence[Mapping[str, Setpoints]]
    """For every sample, the messages to record, by group."""
    render_images: Callable[[int], dict[str, np.ndarray]]
    """Every camera's RGB image at a stamp."""
    render_mask: Callable[[int, str], np.ndarray] | None = None
    """A camera's uint8 (height, width) foreground mask at a stamp."""
    create_sensor_messages: Callable[[int], dict[str, Any]] | None = None
    """The message of every entry of the robot file's `sensors` at a stamp, as a bag stores it."""
    sources: Sequence[str] = ()
    """With an operator, for every sample the value of `smoother/source`."""


class Environment(Protocol):
    """The part of `gymnasium.Env` that rollouts use. Stamps are positive, and increase within an episode.

    The last step's `info` has `is_success`. It may have `failure`, a message; `stop_cause`, for a `TrialRecord`;
    `metrics`, floats by name; and `log`, an `EpisodeLog`. Without `log`, the observations are the log, so recording
    needs one for every frame.
    """

    def reset(self, *, seed: int) -> tuple[Observation, dict[str, Any]]: ...

    def step(self, action: Chunk) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Returns the observation, the reward, `terminated`, `truncated` and `info`."""

    def close(self) -> None: ...


class Task(Protocol):
    """The entry point is a class with this interface, whose constructor takes no arguments."""

    @classmethod
    def supports_robot(cls, robot: RobotConfig) -> bool: ...

    def create_env(self, robot: RobotConfig, options: RolloutOptions) -> Environment:
        """Raises `UnderstudyError` for `options` that it cannot apply."""

    def create_expert(self, env: Any) -> Policy | None:
        """A scripted policy for `env`, which `create_env` returned; None if there is none."""


def create_task(robot: RobotConfig, name: str | None = None) -> Task:
    """The task `name`; by default, the built-in task for `robot`."""
    for task_name in [name] if name else _DEFAULT_TASKS:
        task_class = Registry.TASKS.load_extension(task_name)
        if task_class.supports_robot(robot):
            return task_class()
    if name:
        raise UnderstudyError(f"Task {name} does not support the joints and cameras of '{robot.name}'. Check --robot")
    raise UnderstudyError(f"There is no simulation of '{robot.name}'. It needs a built-in robot's joints and cameras")


def require_expert(task: Task, env: Environment) -> Policy:
    expert = task.create_expert(env)
    if expert is None:
        raise UnderstudyError("The task has no scripted expert")
    return expert
