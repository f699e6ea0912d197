"""Foreground masks: one PNG per frame, at the camera's size, that is nonzero on the robot and the task's objects."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.sensors.images import encode_png, read_image

MaskPathGetter = Callable[[str, int], Path]
"""The path of an episode's mask, by camera and frame index. The file may not exist."""


def get_bag_mask_path(bag: Path, camera: str, message_index: int) -> Path:
    return bag / "masks" / camera / f"frame_{message_index:04d}.png"


def get_lerobot_mask_path(root: Path, episode_index: int, camera: str, frame_index: int) -> Path:
    return root / "masks" / camera / f"episode_{episode_index:06d}" / f"frame_{frame_index:04d}.png"


def get_iris_mask_path(frame_path: Path) -> Path:
    """Beside rgb/ is mask/, and beside rgb_<camera>/ is mask_<camera>/."""
    return frame_path.parent.with_name("mask" + frame_path.parent.name[len("rgb") :]) / f"{frame_path.stem}.png"


def read_mask(path: Path, size: tuple[int, ...]) -> np.ndarray:
    """bool (height, width), which must be its frame's `size`."""
    image = read_image(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if image.shape[:2] != size:
        raise UnderstudyError(f"{path} is {image.shape[1]}x{image.shape[0]}, and its frame {size[1]}x{size[0]}")
    return image.reshape(*image.shape[:2], -1).any(axis=2)


def write_mask(path: Path, mask: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    staging_path = path.with_name(f".{path.name}")
    staging_path.write_bytes(encode_png(mask.astype(bool) * np.uint8(255)))
    staging_path.replace(path)
