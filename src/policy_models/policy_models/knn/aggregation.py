"""Combines the neighbors' action windows into one chunk."""

import numpy as np

from policy_models.knn.config import KnnConfig

_TEMPERATURE = 0.05


def aggregate_neighbors(
    config: KnnConfig, key_offsets: np.ndarray, action_windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Combine the neighbors by `config.weighting`.

    Args:
        key_offsets: (neighbors, width) the neighbors' keys minus the query, nearest first.
        action_windows: (neighbors, steps, joints).

    Returns:
        The (steps, joints) chunk, and the (neighbors,) weights.
    """
    costs = _compute_costs(config, np.linalg.norm(key_offsets, axis=1).astype(float))
    weights = np.exp(costs.min() - costs)
    weights /= weights.sum()
    if config.weighting != "local_linear":
        return np.einsum("i,ijk->jk", weights, action_windows), weights
    values = _extrapolate_to_query(key_offsets, weights, action_windows.reshape(len(weights), -1), config.ridge)
    chunk = _compute_weighted_median(values, weights).reshape(action_windows.shape[1:])
    # A linear fit extrapolates without bound, so the chunk is limited to the neighbors' range.
    return chunk.clip(action_windows.min(axis=0), action_windows.max(axis=0)), weights


def _compute_costs(config: KnnConfig, distances: np.ndarray) -> np.ndarray:
    if config.weighting == "softmin_l2":
        return distances / config.bandwidth
    if config.weighting == "softmax_cos":
        return distances**2 / 2 / _TEMPERATURE  # For unit keys, distance^2 / 2 = 1 - cosine.
    # With the logarithm, a single neighbor that is much nearer than the others dominates.
    relative_distances = distances / max(distances[-1], 1e-12)
    return 2 * relative_distances**2 + np.log(relative_distances**2 + 0.003)


def _extrapolate_to_query(key_offsets: np.ndarray, weights: np.ndarray, values: np.ndarray, ridge: float) -> np.ndarray:
    """Move every neighbor's `values` to the query, along the gradient of a weighted ridge regression.

    Otherwise the result is biased toward regions where demonstrations are dense.
    """
    centered = key_offsets - weights @ key_offsets
    weighted = centered.T * weights
    covariance = weighted @ centered
    covariance += (ridge * covariance.trace() + 1e-12) * np.eye(len(covariance))
    return values - key_offsets @ (np.linalg.solve(covariance, weighted) @ values)


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Per column. Where some neighbors move and others wait, a mean would match neither mode."""
    order = np.argsort(values.T, axis=1)
    median_ranks = (weights[order].cumsum(axis=1) < 0.5).sum(axis=1)
    columns = np.arange(len(order))
    return values[order[columns, median_ranks], columns]
