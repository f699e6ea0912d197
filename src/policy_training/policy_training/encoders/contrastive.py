"""InfoNCE and BYOL, which train an encoder's last two blocks to embed two views of a frame similarly."""

import copy
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from policy_core.errors import UnderstudyError
from policy_models.backends.devices import has_bf16
from policy_models.encoders.model import Encoder

TEMPERATURE = 0.2
_TRAINED_BLOCK_COUNT = 2
_HIDDEN_WIDTH = 1024
_PROJECTION_WIDTH = 256
_INITIAL_TARGET_RATE = 0.004


class ViewBatch(NamedTuple):
    images: Tensor
    """uint8 (cameras, 2, batch, size, size, 3)"""
    false_negative_mask: Tensor
    """(batch, batch) whether two frames are so close in one episode that they are not negatives."""


def compute_nt_xent_loss(projections: Tensor, false_negative_mask: Tensor) -> Tensor:
    """`projections` is (2, batch, width). A view's positive is the other view of its frame."""
    batch_size = len(false_negative_mask)
    unit_vectors = functional.normalize(projections.flatten(0, 1).float())
    positives = torch.arange(2 * batch_size, device=unit_vectors.device).roll(batch_size)
    is_masked = false_negative_mask.repeat(2, 2).fill_diagonal_(True).scatter(1, positives[:, None], False)
    logits = (unit_vectors @ unit_vectors.T / TEMPERATURE).masked_fill(is_masked, -math.inf)
    return functional.cross_entropy(logits, positives)


def compute_byol_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Both are (2, batch, width). Every view predicts the other view's target."""
    return (2 - 2 * functional.cosine_similarity(predictions.float(), targets.flip(0).float(), dim=2)).mean()


def _create_head(input_width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_width, _HIDDEN_WIDTH),
        nn.BatchNorm1d(_HIDDEN_WIDTH),
        nn.ReLU(),
        nn.Linear(_HIDDEN_WIDTH, _PROJECTION_WIDTH),
    )


class InfoNce(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        depth = encoder.backbone.config.num_hidden_layers
        stacks = [module for module in encoder.modules() if isinstance(module, nn.ModuleList) and len(module) == depth]
        if not stacks:
            raise UnderstudyError("This encoder has no stack of blocks to fine-tune")
        self.encoder = encoder.requires_grad_(False)
        self.projector = _create_head(encoder.backbone.config.hidden_size)
        stacks[0][-_TRAINED_BLOCK_COUNT:].requires_grad_(True)

    def project_views(self, images: Tensor) -> Tensor:
        """One camera's (2, batch, size, size, 3) views to (2 * batch, width)."""
        with torch.autocast(images.device.type, torch.bfloat16, has_bf16()):  # A ViT is faster in bf16 on a CPU too.
            return self.projector(self.encoder(images.flatten(0, 1))[:, 0]).float()

    def compute_loss(self, views: ViewBatch, progress: float) -> Tensor:
        losses = [
            compute_nt_xent_loss(self.project_views(images).unflatten(0, (2, -1)), views.false_negative_mask)
            for images in views.images
        ]
        return torch.stack(losses).sum()


class Byol(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.online = InfoNce(encoder)
        self.predictor = _create_head(_PROJECTION_WIDTH)
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    @property
    def encoder(self) -> Encoder:
        return self.online.encoder

    def compute_loss(self, views: ViewBatch, progress: float) -> Tensor:
        """It also updates the target network, at a rate that decays with `progress`, the run's completed fraction."""
        rate = _INITIAL_TARGET_RATE * (1 + math.cos(math.pi * progress)) / 2
        with torch.no_grad():
            for target, online in zip(self.target.parameters(), self.online.parameters(), strict=True):
                if online.requires_grad:
                    target.lerp_(online, rate)
        losses = []
        for images in views.images:
            predictions = self.predictor(self.online.project_views(images)).unflatten(0, (2, -1))
            losses.append(compute_byol_loss(predictions, self.target.project_views(images).unflatten(0, (2, -1))))
        return torch.stack(losses).sum()
