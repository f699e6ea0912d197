"""Preview control: the smoothest motion that stays close to a plan and within the limits.

With e the distance from the plan, a the acceleration and j the jerk, it minimizes the sum over the horizon of

    e^2 + 3 T^2 e'^2 + 3 T^4 a^2 + T^6 j^2

These weights remove an error in a few times T with almost no overshoot, and follow constant acceleration without lag.
The minimizer is linear in the state and the plan, so it is one matrix product. Every joint uses the shortest of
several time constants T at which its motion respects the limits.
"""

import functools

import numpy as np

from policy_core.chunk import Chunk
from policy_core.stamps import SECOND
from trajectory_smoother.control.limits import Limits

_BLOCK_COUNT = 28
"""The horizon, in blocks of constant jerk."""
_SAMPLES_PER_BLOCK = 4
_SAMPLE_COUNT = _BLOCK_COUNT * _SAMPLES_PER_BLOCK
_TIME_CONSTANT_SCALES = 1.45 ** np.arange(9)
_COAST_TIME_CONSTANT = 0.3
"""Seconds. Past its end, a plan is extrapolated with a velocity that decays at this rate."""


def integrate_jerk(state: np.ndarray, jerk: np.ndarray, time: float) -> np.ndarray:
    """(3, joints) position, velocity and acceleration, `time` seconds after `state` at constant `jerk`, (joints,)."""
    half_square = time * time / 2
    transition = np.array([[1, time, half_square, half_square * time / 3], [0, 1, time, half_square], [0, 0, 1, time]])
    return transition[:, :3] @ state + transition[:, 3:] * jerk


@functools.cache
def compute_gain_matrices(block_duration: float, smoothing: float) -> np.ndarray:
    """(time constants, 4 * blocks, 3 + samples): from a state and a plan to every block's end state and jerk.

    Both arguments are in seconds. `smoothing` is the shortest time constant.
    """
    step = block_duration / _SAMPLES_PER_BLOCK
    # The columns are the unknown jerks, then the start state, then the plan's samples from time 0.
    basis = np.eye(_BLOCK_COUNT + 3 + _SAMPLE_COUNT + 1)
    jerks, start_state, plan = np.split(basis, [_BLOCK_COUNT, _BLOCK_COUNT + 3])
    states = [start_state]
    for index in range(_SAMPLE_COUNT):
        states.append(integrate_jerk(states[-1], jerks[index // _SAMPLES_PER_BLOCK], step))
    position, velocity, acceleration = np.stack(states, axis=1)
    block_ends = slice(_SAMPLES_PER_BLOCK, None, _SAMPLES_PER_BLOCK)
    outputs = np.vstack([position[block_ends], velocity[block_ends], acceleration[block_ends], jerks])
    gain_matrices = []
    for time_constant in smoothing * _TIME_CONSTANT_SCALES:
        cost = np.vstack([
            position - plan,
            3**0.5 * time_constant * np.diff(position - plan, axis=0) / step,
            3**0.5 * time_constant**2 * acceleration,
            _SAMPLES_PER_BLOCK**0.5 * time_constant**3 * jerks,
        ])  # fmt: skip
        optimal_jerks = -np.linalg.lstsq(cost[:, :_BLOCK_COUNT], cost[:, _BLOCK_COUNT:])[0]
        gain_matrices.append(outputs[:, :_BLOCK_COUNT] @ optimal_jerks + outputs[:, _BLOCK_COUNT:])
    return np.array(gain_matrices)


class PreviewController:
    def __init__(self, limits: Limits, block_duration: float, smoothing: float) -> None:
        self._limits = limits
        self._gain_matrices = compute_gain_matrices(block_duration, smoothing)
        self._times = np.linspace(0, _BLOCK_COUNT * block_duration, _SAMPLE_COUNT + 1)
        # Blocks beyond a joint's stopping time are unbounded: a later period can still correct them.
        block_starts = block_duration * np.arange(_BLOCK_COUNT)[:, None]
        bounds = np.stack([limits.velocity, limits.acceleration, limits.jerk])[:, None]
        self._bounds = np.where(block_starts <= 0.15 + 1.5 * limits.stopping_time, bounds, np.inf)

    def compute_jerk(self, state: np.ndarray, plan: Chunk, now: int) -> np.ndarray:
        """(joints,) the first block's jerk; NaN for a joint that no time constant keeps within its limits."""
        inputs = np.vstack([state, self._sample_reference(plan, now, state[0])])
        for gain_matrices in self._gain_matrices[:1], self._gain_matrices:  # the shortest one is usually feasible
            motions = (gain_matrices @ inputs).reshape(len(gain_matrices), 4, _BLOCK_COUNT, -1)
            is_feasible = (np.abs(motions[:, 1:]) <= self._bounds).all(axis=(1, 2))
            if is_feasible[0].all():
                break
        return np.where(is_feasible.any(axis=0), np.diagonal(motions[is_feasible.argmax(axis=0), 3, 0]), np.nan)

    def _sample_reference(self, plan: Chunk, now: int, position: np.ndarray) -> np.ndarray:
        """(samples, joints) the plan, extrapolated and then clipped to what is reachable from `position`."""
        limits = self._limits
        times = self._times[:, None]
        previous_target, final_target = plan.sample_at(plan.end, np.array([-0.05, 0.0]))
        coast_times = np.maximum(times - (plan.end - now) / SECOND, 0)
        final_velocity = np.clip((final_target - previous_target) / 0.05, -limits.velocity, limits.velocity)
        coast_distances = -final_velocity * _COAST_TIME_CONSTANT * np.expm1(-coast_times / _COAST_TIME_CONSTANT)
        reference = plan.sample_at(now, self._times) + coast_distances
        max_distances = 0.9 * limits.velocity * times
        reference = np.clip(reference, position - max_distances, position + max_distances)
        return np.clip(reference, limits.lower, limits.upper)
