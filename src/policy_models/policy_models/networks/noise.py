"""The noise that a flow head starts from at run time."""

import zlib

import numpy as np

from policy_core.stamps import to_nanoseconds

_SCALE = 0.5
"""Below the 1 of training, it favors the typical modes. At 0, a policy can repeat an ineffective motion forever."""
_HOLD_DURATION = to_nanoseconds(0.4)


class NoiseSchedule:
    """One draw for every `_HOLD_DURATION` of an episode, so that consecutive chunks stay in one mode.

    The draws depend only on the episode's first state, so a rollout is repeatable.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._first_stamp: int | None = None
        self._seed = 0
        self._call_count = 0

    def get_noise(self, stamp: int, normalized_state: np.ndarray) -> np.ndarray:
        """(size,). Without stamps, which are then 0, every call gets a new draw."""
        if self._first_stamp is None:
            self._first_stamp = stamp
            # Quantized, so that the state's floating-point precision does not change the draws.
            self._seed = zlib.crc32(np.rint(10 * normalized_state).astype(np.int8).tobytes())
        draw_index = abs(round((stamp - self._first_stamp) / _HOLD_DURATION)) if stamp else self._call_count
        self._call_count += 1
        return _SCALE * np.random.default_rng([self._seed, draw_index]).standard_normal(self._size)
