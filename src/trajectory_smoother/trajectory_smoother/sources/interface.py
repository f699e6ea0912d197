"""The extension point `understudy.sources`: something other than the policy that can drive the armed robot."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from policy_core.chunk import Chunk
from policy_core.errors import UnderstudyError
from policy_core.registry import Registry
from policy_core.robot.schema import RobotConfig
from policy_core.robot.topics import HOMING_SOURCE, OPERATOR_SOURCE, POLICY_SOURCE, WAITING_SOURCE
from policy_core.status import Condition


class NamedChunk(NamedTuple):
    joint_names: Sequence[str]
    """The columns of `chunk.positions`: every joint of the robot, in any order."""
    chunk: Chunk


class CommandSource(Protocol):
    """The entry point is a class. Its constructor takes the smoother's `RobotNode`, then `options` as keywords.

    The methods run in the control loop, and must not block. `now` is in nanoseconds.
    """

    @property
    def priority(self) -> int:
        """Of the sources that request control, the one with the highest priority has it. The policy's is 0."""

    @property
    def topic(self) -> str:
        """The subject of conditions about this source's chunks."""

    def is_requesting_control(self, now: int) -> bool: ...

    def get_conditions(self, now: int) -> list[Condition]:
        """Why it cannot drive. They prevent arming if it would have control, and are a fault while it has control."""

    def poll_chunk(self, now: int) -> NamedChunk | None:
        """The latest chunk. One that is no newer than the previous chunk, or than the handover, is ignored."""


def create_sources(robot: RobotConfig, node: Any) -> dict[str, CommandSource]:
    """One source for every entry of the robot file's `sources`."""
    sources = {}
    for name, config in robot.sources.items():
        if name in (POLICY_SOURCE, HOMING_SOURCE, WAITING_SOURCE) or (name == OPERATOR_SOURCE and robot.operator):
            raise UnderstudyError(f"sources.{name} has the name of a built-in source. Choose another")
        source_class = Registry.SOURCES.load_extension(config.type)
        try:
            sources[name] = source_class(node, **config.options)
        except (TypeError, ValueError) as error:
            raise UnderstudyError(f"sources.{name}: invalid options for type {config.type}: {error}") from error
    return sources
