"""Fits a `CameraMotionModel` from the demonstrations alone, without a kinematic model of the robot."""

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample

from policy_models.anomaly.camera_motion import CameraMotionModel, compute_motion_terms
from policy_models.normalizer import Normalizer
from policy_training.trainer.optimize import minimize_loss

_MAX_AXES = 12
_MIN_AXIS_STD = 0.05
_MIN_ERROR_STD = 0.1
_MAX_PROBES = 2000
_NEIGHBOR_COUNT = 24
_MAX_STEPS = 400
_ROWS_PER_STEP = 8
_BATCH_SIZE = 256
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.03


def fit_camera_motion(states: np.ndarray, edge_maps: np.ndarray, episode_indices: np.ndarray) -> CameraMotionModel:
    """Fit (rows, joints) `states` to (rows, cameras, size, size) `edge_maps`.

    Rows are compared only across `episode_indices`, since within an episode the task's objects are static too.
    """
    normalizer = Normalizer.from_samples(states)
    normalized = normalizer.normalize_values(states)
    _, axis_stds, axes = np.linalg.svd(normalized / len(normalized) ** 0.5, full_matrices=False)
    axes = (axes.T / np.maximum(axis_stds, 1))[:, : np.clip((axis_stds > _MIN_AXIS_STD).sum(), 1, _MAX_AXES)]
    probes = np.arange(0, len(states), len(states) // _MAX_PROBES + 1)
    is_excluded = (episode_indices[probes, None] == episode_indices) & (episode_indices.min() < episode_indices.max())

    # Frames with similar images differ little along the axes that the images determine.
    descriptors = edge_maps.reshape(len(edge_maps), -1).astype(np.float32)
    descriptors -= descriptors.mean(axis=0)
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-6
    matches = np.where(is_excluded, -2, descriptors[probes] @ descriptors.T).argmax(axis=1)
    variances, rotation = np.linalg.eigh(_compute_robust_covariance((normalized[probes] - normalized[matches]) @ axes))
    axes = axes @ rotation
    inverse_std = variances.astype(np.float32) ** -0.5

    embeddings = (normalized @ axes).astype(np.float32)
    points = torch.from_numpy(embeddings * inverse_std)
    distances = torch.cdist(points[probes], points).masked_fill(torch.from_numpy(is_excluded), torch.inf)
    neighbors = distances.topk(min(_NEIGHBOR_COUNT, len(embeddings)), largest=False).indices.numpy()
    flow_weights = np.array([_fit_flow(embeddings, maps, probes, neighbors) for maps in edge_maps.swapaxes(0, 1)])
    projection = axes / np.array(normalizer.scale)[:, None]
    return CameraMotionModel(np.array(normalizer.mean), projection, inverse_std, flow_weights)


def _compute_robust_covariance(errors: np.ndarray) -> np.ndarray:
    """The covariance of the half of (rows, axes) `errors` with the least Mahalanobis norm. The rest are mismatches."""
    inliers = errors
    for _ in range(6):
        covariance = inliers.T @ inliers / len(inliers) + _MIN_ERROR_STD**2 * np.eye(errors.shape[1])
        squared_norms = (errors @ np.linalg.inv(covariance) * errors).sum(axis=1)
        inliers = errors[squared_norms <= np.median(squared_norms)]
    return covariance


def _fit_flow(embeddings: np.ndarray, edge_maps: np.ndarray, probes: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """One camera's (terms, 6) weights, which maximize the similarity of a neighbor's warped edge map to the probe's."""
    images = torch.from_numpy(edge_maps.astype(np.float32))[:, None]
    rng = np.random.default_rng(0)
    weights = torch.zeros(compute_motion_terms(embeddings[:1], embeddings[:1]).shape[1], 6, requires_grad=True)

    def compute_loss() -> torch.Tensor:
        batch = rng.integers(len(probes), size=_BATCH_SIZE)
        targets = probes[batch]
        sources = neighbors[batch, rng.integers(neighbors.shape[1], size=_BATCH_SIZE)]
        terms = torch.from_numpy(compute_motion_terms(embeddings[targets], embeddings[sources]))
        transforms = (terms @ weights).view(-1, 2, 3) + torch.eye(2, 3)
        grid = affine_grid(transforms, [_BATCH_SIZE, *images.shape[1:]], align_corners=True)
        warped = grid_sample(images[sources], grid, align_corners=True)
        return -torch.cosine_similarity(warped.flatten(1), images[targets].flatten(1)).mean()

    step_count = min(_MAX_STEPS, len(embeddings) // _ROWS_PER_STEP)
    optimizer = torch.optim.Adam([weights], _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / max(step_count, 1))
    minimize_loss(compute_loss, scheduler, step_count)
    return weights.detach().numpy()
