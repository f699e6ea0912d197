"""The action window: the frames whose actions form the chunk at a given frame."""

import numpy as np


def compute_window_indices(
    start_indices: np.ndarray | int, last_indices: np.ndarray | int, step_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Index `step_count` consecutive frames from each start. Past the episode's end, its last frame repeats.

    Args:
        start_indices: (...) each window's first frame.
        last_indices: (...) the last frame of each window's episode.

    Returns:
        (..., step_count) frame indices, and (..., step_count) False for the steps past the episode's end.
    """
    indices = np.asarray(start_indices)[..., None] + np.arange(step_count)
    limits = np.asarray(last_indices)[..., None]
    return np.minimum(indices, limits), indices <= limits
