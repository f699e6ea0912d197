"""When inference runs, and when its chunk arrives."""

from collections import deque
from collections.abc import Iterator

from policy_core.chunk import Chunk
from policy_core.stamps import to_nanoseconds


class InferenceRateLimiter:
    """Selects the observations, by stamp, on which a policy runs."""

    def __init__(self) -> None:
        self.last_stamp = 0
        self.next_stamp = 0

    def is_due(self, stamp: int) -> bool:
        return stamp >= self.next_stamp

    def record_inference(self, stamp: int, max_rate: float, observation_rate: float) -> None:
        """Rates are in hertz. The next inference is on the observation nearest to one period of `max_rate` later."""
        self.last_stamp = stamp
        self.next_stamp = stamp + max(to_nanoseconds(1 / max_rate - 0.5 / observation_rate), 1)

    def reset(self) -> None:
        self.last_stamp = 0
        self.next_stamp = 0


class LatencyQueue:
    """Delays each chunk until `latency` seconds after its stamp."""

    def __init__(self, latency: float) -> None:
        self._latency = to_nanoseconds(latency)
        self._chunks: deque[Chunk] = deque()

    def add_chunk(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)

    def pop_arrived_chunks(self, now: int) -> Iterator[Chunk]:
        while self._chunks and self._chunks[0].stamp + self._latency <= now:
            yield self._chunks.popleft()
