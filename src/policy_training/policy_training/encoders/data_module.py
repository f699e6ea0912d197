"""The batches that an encoder is fine-tuned on: pairs of augmented views of the demonstrations' frames."""

from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from episode_io.media.frames import read_preprocessed_masks
from episode_io.samples import load_cached_frames
from policy_core.cli.console import log_info
from policy_models.backends.devices import has_bf16
from policy_models.backends.eager import run_eagerly
from policy_models.knn.bank import compute_cls_key
from policy_training.data.augmentations import add_border_clutter, swap_background
from policy_training.data.split import DatasetSplit
from policy_training.encoders.contrastive import ViewBatch

FRAME_STRIDE = 3
MAX_FALSE_NEGATIVE_DISTANCE = 45
"""In frames."""


class ContrastiveDataModule:
    """A `DataModule`."""

    def __init__(
        self, split: DatasetSplit, view_size: int, is_plain: bool, bank_row_count: int, shares_crop: bool = False
    ) -> None:
        """
        Args:
            view_size: The width and height of a view, in pixels.
            is_plain: Whether to omit the background swap and the border clutter.
            bank_row_count: The number of training frames that the validation error retrieves from.
            shares_crop: Whether a frame's two views have the same crop, so that keys still encode object positions.
        """
        self._split = split
        self._is_plain = is_plain
        self._bank_row_count = bank_row_count
        episodes = split.training
        self._frames = load_cached_frames(episodes, split.cameras, FRAME_STRIDE)
        self._episode_frames = np.array(
            [(index, frame) for index, episode in enumerate(episodes) for frame in range(0, len(episode), FRAME_STRIDE)]
        )
        """(rows, 2) every row's episode index and frame index."""
        self._first_camera, self._first_crop = next(iter(split.cameras.items()))
        self._has_masks = [not is_plain and episode.has_masks(self._first_camera) for episode in episodes]
        if not is_plain and (unmasked_count := self._has_masks.count(False)):
            log_info(f"{unmasked_count} episodes have no masks for {self._first_camera}, so no background swap")
        self._shares_crop = shares_crop
        self._crop = v2.RandomResizedCrop(view_size, scale=(0.5, 1))
        self._transform = v2.Compose([
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(5, (0.1, view_size / 112))], 0.5),
        ])  # fmt: skip

    def __len__(self) -> int:
        return len(self._frames)

    def sample_batch(
        self, rng: np.random.Generator, size: int, shard: slice, progress: float
    ) -> tuple[ViewBatch, float]:
        rows = rng.integers(len(self), size=size)[shard]
        seeds = rng.integers(2**31, size=size)[shard]
        images = torch.stack([self._create_views(row, seed) for row, seed in zip(rows, seeds, strict=True)], dim=2)
        episodes, frames = self._episode_frames[rows].T
        mask = (episodes[:, None] == episodes) & (np.abs(frames[:, None] - frames) <= MAX_FALSE_NEGATIVE_DISTANCE)
        return ViewBatch(images, torch.from_numpy(mask)), progress

    def _create_views(self, row: int, seed: int) -> torch.Tensor:
        """(cameras, 2, size, size, 3)"""
        rng = np.random.default_rng(seed)
        images = [self._augment_background(row, rng) for _ in range(2)]
        images += [image for image in self._frames[row, 1:] for _ in range(2)]
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(int(seed))
            groups = torch.tensor(np.array(images)).permute(0, 3, 1, 2).split(2 if self._shares_crop else 1)
            views = [self._transform(view) for group in groups for view in self._crop(group)]
        return torch.stack(views).permute(0, 2, 3, 1).unflatten(0, (-1, 2))

    def _augment_background(self, row: int, rng: np.random.Generator) -> np.ndarray:
        """The first camera's image, with a random background swap and border clutter from other episodes."""
        image = self._frames[row, 0]
        episode_index, frame_index = self._episode_frames[row]
        donor_rows = np.flatnonzero(self._episode_frames[:, 0] != episode_index)
        if self._is_plain or not donor_rows.size:
            return image
        if rng.random() < 0.5 and self._has_masks[episode_index]:
            episode = self._split.training[episode_index]
            (mask,) = read_preprocessed_masks(episode, self._first_camera, self._first_crop, [frame_index])
            image = swap_background(image, mask, self._frames[rng.choice(donor_rows), 0])
        if rng.random() < 0.5:
            image = add_border_clutter(image, self._frames[rng.choice(donor_rows), 0], rng)
        return image

    def compute_validation_error(self, model: Any) -> float:
        """The next action's mean absolute error, when a sample of the frames retrieves from other episodes by CLS key.

        Training reads no actions, so this needs no separate episodes.
        """
        rows = np.unique(np.linspace(0, len(self) - 1, self._bank_row_count).astype(int))
        keys = np.array([compute_cls_key(run_eagerly(model.encoder, self._frames[row], has_bf16())) for row in rows])
        actions = np.concatenate([episode.action[::FRAME_STRIDE] for episode in self._split.training])[rows]
        episodes = self._episode_frames[rows, 0]
        # The reference preset's 32 neighbors, scaled to the sampled fraction of the frames.
        neighbor_count = max(round(32 * len(rows) / (FRAME_STRIDE * len(self))), 1)
        errors = []
        for key, action, episode in zip(keys, actions, episodes, strict=True):
            candidates = np.flatnonzero(episodes != episode)
            neighbors = candidates[np.argsort(-(keys @ key)[candidates])[:neighbor_count]]
            errors.append(np.abs(actions[neighbors].mean(axis=0) - action).mean())
        return float(np.mean(errors))
