"""Image changes that should not change the policy's output. Images are uint8 and square."""

import cv2
import numpy as np

from policy_core.sensors.images import MODEL_SIZE

_BORDER_WIDTH = MODEL_SIZE // 4


def jitter_gain(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random gain per channel, and a common one: the `shift` condition of `compare`."""
    return cv2.transform(image, np.diag(rng.uniform(0.7, 1.3, 3) * rng.uniform(0.6, 1.4)))


def add_border_clutter(image: np.ndarray, donor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Paste one to three crops of the image `donor` into the outer quarter."""
    result = image.copy()
    for _ in range(rng.integers(1, 4)):
        size = rng.integers(_BORDER_WIDTH // 2, [_BORDER_WIDTH + 1, 2 * _BORDER_WIDTH + 1])
        corner = np.array([rng.choice([0, MODEL_SIZE - size[0]]), rng.integers(MODEL_SIZE - size[1] + 1)])
        (height, width), (y, x) = np.roll([size, corner], rng.integers(2), axis=1)
        top, left = rng.integers(MODEL_SIZE - np.array([height, width]) + 1)
        result[y : y + height, x : x + width] = donor[top : top + height, left : left + width]
    return result


def swap_background(image: np.ndarray, foreground_mask: np.ndarray, donor: np.ndarray) -> np.ndarray:
    return np.where(foreground_mask[..., None], image, donor)


def add_distractors(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw up to ten small ellipses and rectangles, with random colors and positions."""
    result = image.copy()
    for _ in range(rng.integers(11)):
        center = rng.uniform(0, len(image), 2).tolist()
        size = (rng.uniform(6, 36, 2) * (len(image) / MODEL_SIZE)).tolist()
        color = rng.uniform(0, 255, 3).tolist()
        box = center, size, rng.uniform(0, 180)
        if rng.random() < 0.5:
            cv2.ellipse(result, box, color, cv2.FILLED)
        else:
            cv2.fillConvexPoly(result, cv2.boxPoints(box).astype(np.int32), color)
    return result


def jitter_lighting(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random intensity and tint, which vary smoothly across the image."""
    gain_map = np.exp(cv2.resize(rng.normal(0, 0.2, (3, 3)).astype(np.float32), image.shape[:2]))
    channel_gains = (rng.uniform(0.8, 1.2, 3) * np.exp(rng.uniform(-0.6, 0.5))).astype(np.float32)
    return cv2.multiply(image, gain_map[..., None] * channel_gains, dtype=cv2.CV_8U)
