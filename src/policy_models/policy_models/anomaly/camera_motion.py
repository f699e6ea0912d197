"""How joint motion moves every camera's image: not at all for a fixed camera, and strongly for a wrist camera."""

from dataclasses import dataclass

import cv2
import numpy as np

from policy_models.anomaly.scene_features import EDGE_MAP_SIZE

_COORDINATES = np.linspace(-1, 1, EDGE_MAP_SIZE, dtype=np.float32)
_HOMOGENEOUS_GRID = np.stack(
    [*np.meshgrid(_COORDINATES, _COORDINATES), np.ones((EDGE_MAP_SIZE, EDGE_MAP_SIZE), np.float32)], axis=-1
).reshape(-1, 3)
_PADDED_SIZE = EDGE_MAP_SIZE + 2


@dataclass(frozen=True)
class CameraMotionModel:
    state_mean: np.ndarray
    """(joints,)"""
    projection: np.ndarray
    """(joints, axes) from a centered state to its embedding."""
    inverse_std: np.ndarray
    """(axes,) how precisely the images determine the embedding along every axis."""
    flow_weights: np.ndarray
    """(cameras, terms, 6) from `compute_motion_terms` to an affine image transform, minus the identity."""

    def embed_states(self, states: np.ndarray) -> np.ndarray:
        """(..., joints) to (..., axes)."""
        return ((states - self.state_mean) @ self.projection).astype(np.float32)

    def warp_edge_maps(self, target: np.ndarray, sources: np.ndarray, edge_maps: np.ndarray) -> np.ndarray:
        """Warp (rows, cameras, size, size) `edge_maps` from the embeddings `sources` (rows, axes) to `target`."""
        flows = compute_motion_terms(target, sources) @ self.flow_weights
        transforms = flows.swapaxes(0, 1).reshape(-1, 2, 3) + np.eye(2, 3, dtype=np.float32)
        pixels = (transforms @ _HOMOGENEOUS_GRID.T + 1) * ((EDGE_MAP_SIZE - 1) / 2) + 1
        x, y = pixels.clip(0, _PADDED_SIZE - 1).swapaxes(0, 1)
        # The maps are zero-padded and stacked vertically, so that a single remap call warps them all.
        stacked = np.zeros((len(transforms), _PADDED_SIZE, _PADDED_SIZE), np.float32)
        stacked[:, 1:-1, 1:-1] = edge_maps.reshape(-1, EDGE_MAP_SIZE, EDGE_MAP_SIZE)
        y_offsets = np.arange(len(transforms), dtype=np.float32)[:, None] * _PADDED_SIZE
        return cv2.remap(stacked.reshape(-1, _PADDED_SIZE), x, y + y_offsets, cv2.INTER_LINEAR).reshape(edge_maps.shape)


def compute_motion_terms(targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """(rows, terms) the change of the embedding, and its products with the midpoint, on which its effect depends."""
    change = targets - sources
    midpoint = (targets + sources) / 2
    return np.hstack([change, (change[:, :, None] * midpoint[:, None]).reshape(len(change), -1)])
