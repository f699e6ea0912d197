"""Detects that the policy keeps retrieving the same frames, and advances along the matched episode."""

from collections import deque

_WINDOW_SIZE = 6
_MAX_FRAME_SPAN = 3
_OFFSET_INCREMENT = 4


class LoopBreaker:
    def __init__(self) -> None:
        self._best_matches: deque[tuple[int, int]] = deque(maxlen=_WINDOW_SIZE)
        self._offset = 0

    def update_offset(self, episode: int, frame: int) -> int:
        """Record the best match, and return how many frames after it to read actions. 0 unless it is in a loop."""
        self._best_matches.append((episode, frame))
        episodes, frames = zip(*self._best_matches, strict=True)
        is_looping = (
            len(frames) == _WINDOW_SIZE and len(set(episodes)) == 1 and max(frames) - min(frames) <= _MAX_FRAME_SPAN
        )
        self._offset = self._offset + _OFFSET_INCREMENT if is_looping else 0
        return self._offset
