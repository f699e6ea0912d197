"""The encoder that is learned from a dataset: the keypoints of every camera's image, whitened."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from policy_core.sensors.images import MODEL_SIZE
from policy_models.networks.network import GatedBlock

IMAGE_SIZE = 96
FEATURE_COUNT = 32
"""For every camera."""
_PATCH_CHANNELS = 16
_CHANNELS = 32
_CELL_SIZE = 8
_KEYPOINT_COUNT = 32
_DESCRIPTOR_SIZE = 4
DETECTION_SIZE = 2 + _KEYPOINT_COUNT * (2 + _DESCRIPTOR_SIZE)
_MIN_RELATIVE_STD = 0.02
_ESTIMATOR_WIDTH = 128
_ESTIMATE_SCALE = 8
"""Relative to the whitened features, so that a network relies on the estimate, which generalizes better."""


class _KeypointDetector(nn.Module):
    """One camera's image to the positions and descriptors of its keypoints, by a spatial softmax."""

    cell_centers: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(3, _PATCH_CHANNELS, 4, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(_PATCH_CHANNELS, _CHANNELS, 4, stride=2, padding=1),
            nn.GroupNorm(1, _CHANNELS),
            nn.ReLU(inplace=True),
            nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1),
            nn.GroupNorm(1, _CHANNELS),
            nn.ReLU(inplace=True),
        )
        self.heatmaps = nn.Linear(_CHANNELS, _KEYPOINT_COUNT, bias=False)
        self.descriptors = nn.Linear(_CHANNELS, _DESCRIPTOR_SIZE)
        centers = 2 * torch.arange(_CELL_SIZE / 2, IMAGE_SIZE, _CELL_SIZE) / IMAGE_SIZE - 1
        self.register_buffer("cell_centers", torch.cartesian_prod(centers, centers), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """(batch, IMAGE_SIZE, IMAGE_SIZE, 3) RGB from 0 to 255, to (batch, DETECTION_SIZE)."""
        size = IMAGE_SIZE
        # As rows, since broadcasting along an axis of 3 elements is several times slower.
        rows = pixels.reshape(-1, size, 3 * size).to(torch.float32, copy=True)
        mean_color = rows.mean(dim=1).unflatten(1, (size, 3)).mean(dim=1)
        images = rows.sub_(mean_color.repeat(1, size)[:, None]).div_(32).unflatten(2, (size, 3)).permute(0, 3, 1, 2)
        cells = self.convolutions(images).permute(0, 2, 3, 1).flatten(1, 2)
        weights = ((3 * self.heatmaps.weight).expand(len(cells), -1, -1) @ cells.transpose(1, 2)).softmax(dim=2)
        positions = 4 * weights @ self.cell_centers
        # A shift of the whole image then changes only the centroid.
        centroid = positions.mean(dim=1, keepdim=True)
        parts = centroid, positions - centroid, weights @ self.descriptors(cells) / 2
        return torch.cat([part.flatten(1) for part in parts], dim=1)


class KeypointEncoder(nn.Module):
    """The names of its parameters and buffers are stored keys."""

    mean: Tensor
    projection: Tensor
    area_weights: Tensor

    def __init__(self, camera_count: int, estimated_joint_count: int = 0) -> None:
        """With `estimated_joint_count`, the features end with the normalized state that the image shows."""
        super().__init__()
        width = _ESTIMATOR_WIDTH
        self.state_estimators = nn.ModuleList(
            nn.Sequential(
                nn.Linear(DETECTION_SIZE, width),
                GatedBlock(width),
                GatedBlock(width),
                nn.Linear(width, estimated_joint_count),
            )
            for _ in range(camera_count if estimated_joint_count else 0)
        )
        self.detectors = nn.ModuleList(_KeypointDetector() for _ in range(camera_count))
        self.register_buffer("mean", torch.zeros(camera_count, DETECTION_SIZE))
        self.register_buffer("projection", torch.zeros(camera_count, DETECTION_SIZE, FEATURE_COUNT))
        identity = np.eye(MODEL_SIZE, dtype=np.float32)
        area_weights = cv2.resize(identity, (MODEL_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_AREA)
        self.register_buffer("area_weights", torch.from_numpy(area_weights), persistent=False)

    def detect_keypoints(self, images: Tensor) -> Tensor:
        """(batch, cameras, IMAGE_SIZE, IMAGE_SIZE, 3) to (batch, cameras, DETECTION_SIZE)."""
        return torch.stack([detector(images[:, camera]) for camera, detector in enumerate(self.detectors)], dim=1)

    def fit_whitening(self, detections: Tensor) -> None:
        """Select the principal axes of (samples, cameras, DETECTION_SIZE) `detections`."""
        self.mean[:] = detections.mean(dim=0)
        centered = (detections - self.mean).transpose(0, 1).double()
        variances, axes = torch.linalg.eigh(centered.mT @ centered / len(detections))
        std = variances[:, None, -FEATURE_COUNT:].clamp(min=1e-6).sqrt()
        self.projection[:] = axes[..., -FEATURE_COUNT:] / std.clamp(min=_MIN_RELATIVE_STD * std[..., -1:])

    def estimate_states(self, detections: Tensor) -> Tensor:
        """(batch, cameras, DETECTION_SIZE) to (batch, cameras, joints)."""
        estimates = [estimator(detections[:, camera]) for camera, estimator in enumerate(self.state_estimators)]
        return torch.stack(estimates, dim=1)

    def compute_features(self, detections: Tensor) -> Tensor:
        """(batch, cameras, DETECTION_SIZE) to (batch, cameras, features, 1): one token per feature."""
        features = ((detections - self.mean)[:, :, None] @ self.projection).transpose(2, 3)
        if not self.state_estimators:
            return features
        return torch.cat([features, _ESTIMATE_SCALE * self.estimate_states(detections)[..., None]], dim=2)

    def forward(self, images: Tensor) -> Tensor:
        """uint8 (rows * cameras, 224, 224, 3) to (rows * cameras, features, 1)."""
        planes = self.area_weights @ images.permute(0, 3, 1, 2).float() @ self.area_weights.transpose(0, 1)
        resized = planes.permute(0, 2, 3, 1).unflatten(0, (-1, len(self.detectors)))
        return self.compute_features(self.detect_keypoints(resized)).flatten(0, 1)
