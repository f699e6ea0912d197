"""Decodes the RVL form of compressedDepth (Wilson, "Fast Lossless Depth Image Compression", 2017)."""

import struct

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.sensors.images import check_image_size

_SIZE_HEADER = struct.Struct("<II")
_TRUNCATED_MESSAGE = "the data is not a whole RVL depth image"


def decode_rvl(data: np.ndarray) -> np.ndarray:
    """uint16 (height, width), from the width, the height and then the code.

    The code repeats: a count of zeros, a count of other pixels, and those pixels, each as a zigzag-coded difference.
    """
    if len(data) < _SIZE_HEADER.size + 4:
        raise UnderstudyError(_TRUNCATED_MESSAGE)
    width, height = _SIZE_HEADER.unpack_from(data.data)
    check_image_size(height, width)
    integers = _decode_varints(data[_SIZE_HEADER.size :])
    is_difference = np.ones(len(integers), bool)
    run_lengths: list[int] = []
    cursor = 0
    pixel_count = 0
    while pixel_count < height * width and cursor + 2 <= len(integers):
        zero_count, value_count = integers[cursor : cursor + 2].tolist()
        is_difference[cursor : cursor + 2] = False
        run_lengths += zero_count, value_count
        cursor += 2 + value_count
        pixel_count += zero_count + value_count
    if not pixel_count or pixel_count != height * width or cursor > len(integers):
        raise UnderstudyError(_TRUNCATED_MESSAGE)
    differences = integers[:cursor][is_difference[:cursor]]
    pixels = np.zeros(pixel_count, np.uint16)
    pixels[np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)] = np.cumsum(
        (differences >> 1) ^ -(differences & 1)
    )
    return pixels.reshape(height, width)


def _decode_varints(data: np.ndarray) -> np.ndarray:
    """Each nibble holds three bits, lowest first, and a continuation bit. Little-endian words fill from the top."""
    octets = data[: len(data) // 4 * 4].reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    if not len(ends := np.flatnonzero(nibbles < 8) + 1):
        raise UnderstudyError(_TRUNCATED_MESSAGE)
    starts = np.append(0, ends[:-1])
    shifts = 3 * (np.arange(ends[-1]) - np.repeat(starts, ends - starts))
    if shifts.max() > 30:
        raise UnderstudyError(_TRUNCATED_MESSAGE)
    return np.add.reduceat((nibbles[: ends[-1]] & 7).astype(np.int64) << shifts, starts)
