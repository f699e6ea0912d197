"""The policy as a command source."""

from policy_core.control.chunk_checks import CHUNK_TOPIC
from policy_core.status import Condition
from trajectory_smoother.sources.interface import NamedChunk


class PolicySource:
    """Unless it is suspended, it drives whenever no source of a higher priority does."""

    priority = 0
    topic = CHUNK_TOPIC

    def __init__(self) -> None:
        self.is_suspended = False
        self.conditions: list[Condition] = []
        self.pending_chunk: NamedChunk | None = None

    def is_requesting_control(self, now: int) -> bool:
        return not self.is_suspended

    def get_conditions(self, now: int) -> list[Condition]:
        return self.conditions

    def poll_chunk(self, now: int) -> NamedChunk | None:
        chunk = self.pending_chunk
        self.pending_chunk = None
        return chunk
