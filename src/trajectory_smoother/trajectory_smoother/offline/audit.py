"""Measures commands against the limits, from their positions and times alone."""

import numpy as np

from policy_core.chunk import compute_derivative
from policy_core.robot.schema import JointGroupConfig


def compute_limit_fractions(group: JointGroupConfig, times: np.ndarray, positions: np.ndarray) -> dict[str, float]:
    """By quantity, the largest fraction of its limit that any joint reached; above 1 is a violation.

    `times` is (samples,) seconds, and may be unevenly spaced. `positions` is (samples, joints).
    """
    lower, upper = group.get_limits("position").T
    fractions = {"position": float((np.abs(2 * positions - lower - upper) / (upper - lower)).max())}
    for order, quantity in enumerate(("velocity", "acceleration", "jerk"), 1):
        magnitudes = np.abs(compute_derivative(times, positions, order))
        fractions[quantity] = float((magnitudes / group.get_limits(quantity)).max(initial=0))  # type: ignore[arg-type]
    return fractions
