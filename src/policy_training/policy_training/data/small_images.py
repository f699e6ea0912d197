"""The small images that a keypoint encoder is trained on, and their augmentation."""

import cv2
import numpy as np

from episode_io.dataset import Episode
from episode_io.samples import load_cached_frames
from policy_core.robot.schema import Crop
from policy_models.encoders.keypoints import IMAGE_SIZE
from policy_training.data.augmentations import add_distractors

_MAX_GAIN_CHANGE = 0.2
_DISTRACTOR_PROBABILITY = 0.25
_SHARPENING_RANGE = -0.1, 0.2
"""Of the Laplacian. A live frame is sharper than one that a video codec and a subpixel shift have blurred."""
_LAPLACIAN = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]])
_IDENTITY_KERNEL = np.diag([0, 1, 0])


def cache_images(episodes: list[Episode], cameras: dict[str, Crop | None], stride: int) -> np.ndarray:
    """A memory map of uint8 (rows, cameras, IMAGE_SIZE, IMAGE_SIZE, 3), for every `stride`-th frame."""
    # A memmap is slower to index than an array of the same memory.
    return np.asarray(load_cached_frames(episodes, cameras, stride, IMAGE_SIZE))


def augment_images(images: np.ndarray, seed: int, max_shift: float) -> np.ndarray:
    """Clutter, shift, sharpen or blur, and tint every one of uint8 (cameras, IMAGE_SIZE, IMAGE_SIZE, 3) `images`.

    `max_shift` is a fraction of the image's size.
    """
    rng = np.random.default_rng(seed)
    results = np.empty_like(images)
    for image, result in zip(images, results, strict=True):
        if rng.random() < _DISTRACTOR_PROBABILITY:
            image = add_distractors(image, rng)
        transform = np.eye(2, 3)
        transform[:, 2] = max_shift * IMAGE_SIZE * rng.uniform(-1, 1, 2)
        image = cv2.warpAffine(image, transform, (IMAGE_SIZE, IMAGE_SIZE), borderMode=cv2.BORDER_REPLICATE)
        image = cv2.filter2D(image, -1, _IDENTITY_KERNEL + rng.uniform(*_SHARPENING_RANGE) * _LAPLACIAN)
        cv2.transform(image, np.diag(1 + _MAX_GAIN_CHANGE * rng.uniform(-1, 1, 3)), result)
    return results
