"""Decides from a policy's progress estimates when its task is done."""

from policy_core.chunk import Chunk
from policy_core.stamps import to_nanoseconds

_FINAL_PHASE = 1.0
"""Seconds before a demonstration's end."""
_MIN_FINAL_DURATION = to_nanoseconds(1.5)
_MIN_ADVANCE = 0.1
"""Seconds of remaining time."""
_MIN_STALL_DURATION = to_nanoseconds(0.5)


class CompletionMonitor:
    """The task is done once the final phase has lasted longer than in a demonstration, and no longer advances."""

    def __init__(self) -> None:
        self.is_done = False
        self._final_phase_stamp: int | None = None
        self._advance_stamp = 0
        self._min_remaining_time = _FINAL_PHASE

    def update_state(self, chunk: Chunk) -> None:
        if not chunk.progress or self.is_done:
            return
        remaining_time = chunk.progress.remaining_time
        if remaining_time > _FINAL_PHASE:
            self._final_phase_stamp = None
            return
        if self._final_phase_stamp is None or remaining_time < self._min_remaining_time - _MIN_ADVANCE:
            self._advance_stamp = chunk.stamp
            self._min_remaining_time = remaining_time
        if self._final_phase_stamp is None:
            self._final_phase_stamp = chunk.stamp
        has_stalled = chunk.stamp - self._advance_stamp >= _MIN_STALL_DURATION
        self.is_done = has_stalled and chunk.stamp - self._final_phase_stamp >= _MIN_FINAL_DURATION
