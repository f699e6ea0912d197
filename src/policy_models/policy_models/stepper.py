"""One action per call, from an ensemble of overlapping chunks, for control loops without the smoother."""

import time
from dataclasses import replace

import numpy as np

from policy_core.chunk import Chunk, Observation
from policy_core.control.ensemble import TemporalEnsemble
from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND, to_nanoseconds
from policy_models.base import BasePolicy
from policy_models.metadata import PolicyMetadata

KNN_HORIZON = 8
MIN_PAUSE = 1.0
MAX_PAUSE = 5.0
_PAUSE_FACTOR = 4
"""A pause is this many times the previous interval between calls, clipped to `MIN_PAUSE` and `MAX_PAUSE` seconds."""
_JUMP_FRACTION = 0.1
"""Of a joint's demonstrated range."""
_MIN_JUMP = 0.01


def get_horizon(metadata: PolicyMetadata, requested_steps: int | None) -> int:
    """The number of steps of every chunk to use. By default, 8 for a kNN policy, as in VINN, and otherwise all."""
    step_count = metadata.step_count
    if requested_steps and requested_steps > step_count:
        raise UnderstudyError(f"the policy's chunks have {step_count} steps, not {requested_steps}")
    return requested_steps or (min(KNN_HORIZON, step_count) if metadata.knn else step_count)


class Stepper:
    """Resets itself when an observation does not continue the previous one: after a pause, or a stamp or state jump."""

    def __init__(self, policy: BasePolicy, steps: int | None = None, decay: float | None = 0.1) -> None:
        """A chunk has the weight exp(-decay * its age in steps). With `decay=None`, only the newest counts."""
        self.policy = policy
        self.steps = get_horizon(policy.card, steps)
        self.unfamiliarity: dict[str, float] = {}
        """The last observation's, by camera."""
        self.reset_reason: str | None = None
        """Why the last step discarded the history and the ensemble, if it did."""
        self._ensemble = TemporalEnsemble(policy.card.fps, decay)
        self._period = to_nanoseconds(1 / policy.card.fps)
        self._jump_threshold = _compute_jump_threshold(policy.card)
        self._stamp = 0
        self._state = np.empty(0)
        self._return_time = 0.0
        self._pause_threshold = MAX_PAUSE

    def reset(self) -> None:
        self.policy.reset()
        self._ensemble.clear()
        self._stamp = 0

    def step(self, observation: Observation) -> np.ndarray:
        """Return the (joints,) absolute target. An observation without a stamp is one step after the previous one."""
        interval = time.monotonic() - self._return_time
        state = np.array(observation.state, float)
        self.reset_reason = self._find_discontinuity(observation.stamp, state, interval)
        if self.reset_reason:
            self.reset()
        stamp = observation.stamp or self._stamp + self._period
        if stamp <= self._stamp:
            if stamp < self._stamp:  # it may be another episode's, whose later stamps will be accepted
                self.policy.reset()
                self._ensemble.clear()
            raise UnderstudyError(f"the stamp is not after the last one, {self._stamp / SECOND:.3f}. Reset first")
        chunk = self.policy.predict(replace(observation, stamp=stamp))
        self._ensemble.add_chunk(Chunk(stamp, chunk.times[: self.steps], chunk.positions[: self.steps]))
        self._pause_threshold = min(max(_PAUSE_FACTOR * interval, MIN_PAUSE), MAX_PAUSE) if self._stamp else MAX_PAUSE
        self._stamp = stamp
        self._state = state
        self._return_time = time.monotonic()
        self.unfamiliarity = chunk.unfamiliarity
        assert self._ensemble.plan
        return self._ensemble.plan.positions[0]

    def _find_discontinuity(self, stamp: int, state: np.ndarray, interval: float) -> str | None:
        """`stamp` is 0 if there is none. `interval` is the time since the previous step returned, in seconds."""
        if self._stamp and interval > self._pause_threshold:
            return "pause"
        elapsed = stamp - self._stamp if stamp else self._period
        plan = self._ensemble.plan
        if not plan or elapsed <= 0 or state.shape != self._state.shape:
            return None
        if elapsed > to_nanoseconds(MIN_PAUSE) + self._period:
            return "stamp_jump"
        # A joint may be anywhere between its previous position and the targets that have been due since.
        expected = np.vstack([self._state, plan.positions[plan.times <= (elapsed + self._period / 2) / SECOND]])
        distance = np.abs(state - state.clip(expected.min(axis=0), expected.max(axis=0)))
        return "state_jump" if (distance > self._jump_threshold).any() else None


def _compute_jump_threshold(metadata: PolicyMetadata) -> np.ndarray:
    """(joints,) A joint that barely moved gets half of a typical joint's threshold, so that its noise is no jump."""
    ranges = np.ptp(metadata.action_range, axis=1)
    typical_range = np.quantile(ranges, 0.75, method="lower")  # not the maximum: a gripper may have other units
    return np.maximum(_JUMP_FRACTION * np.maximum(ranges, typical_range / 2), _MIN_JUMP)
