"""Thumbnails of a kNN policy's demonstrations: one contact sheet per episode, named by its fingerprint."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from policy_core.sensors.images import encode_jpeg, read_image
from policy_core.thumbnail import Thumbnail

TILE_SIZE = 112
_COLUMN_COUNT = 20
MAX_TILES = _COLUMN_COUNT**2


def get_sheet_path(policy_directory: Path, fingerprint: str) -> Path:
    return policy_directory / "demonstrations" / f"{fingerprint}.jpg"


def write_sheet(path: Path, images: Iterable[np.ndarray]) -> None:
    tiles = [cv2.resize(image, (TILE_SIZE, TILE_SIZE), interpolation=cv2.INTER_AREA) for image in images]
    row_count = -(-len(tiles) // _COLUMN_COUNT)
    sheet = np.zeros((TILE_SIZE * row_count, TILE_SIZE * min(len(tiles), _COLUMN_COUNT), 3), np.uint8)
    for index, tile in enumerate(tiles):
        sheet[_get_tile_slices(index)] = tile
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)  # It may be a hard link into another policy directory.
    path.write_bytes(encode_jpeg(sheet))


def read_thumbnail(policy_directory: Path, thumbnail: Thumbnail) -> np.ndarray:
    """RGB uint8 (TILE_SIZE, TILE_SIZE, 3)."""
    return read_image(get_sheet_path(policy_directory, thumbnail.sheet))[_get_tile_slices(thumbnail.tile)]


def _get_tile_slices(index: int) -> tuple[slice, slice]:
    row, column = divmod(index, _COLUMN_COUNT)
    return np.s_[row * TILE_SIZE : (row + 1) * TILE_SIZE, column * TILE_SIZE : (column + 1) * TILE_SIZE]
