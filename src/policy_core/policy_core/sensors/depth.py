"""Depth images, as uint16 millimeters (height, width). 0 means no reading."""

import struct
from typing import Any

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.sensors.images import decode_image_bytes, get_pixel_rows
from policy_core.sensors.rvl import decode_rvl

_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_DEPTH_HEADER = struct.Struct("<iff")
"""What compressedDepth puts before its PNG or RVL data: a format, and the scale and offset of inverse depth."""


def is_depth(message: Any) -> bool:
    return (message.format if hasattr(message, "format") else message.encoding).startswith(tuple(_ENCODINGS))


def decode_depth(message: Any) -> np.ndarray:
    """Decode a `sensor_msgs` Image or CompressedImage."""
    data = np.frombuffer(message.data, np.uint8)
    if not hasattr(message, "format"):
        if message.encoding not in _ENCODINGS:
            raise UnderstudyError(f"encoding '{message.encoding}' is not depth; use one of {', '.join(_ENCODINGS)}")
        dtype = np.dtype((">" if message.is_bigendian else "<") + _ENCODINGS[message.encoding])
        rows = get_pixel_rows(data, message.encoding, message.height, message.width, message.step, dtype.itemsize)
        return to_millimeters(np.ascontiguousarray(rows).view(dtype)[..., 0])
    if "compressedDepth" not in message.format:
        return to_millimeters(decode_image_bytes(data))
    decode_payload = decode_rvl if "rvl" in message.format else decode_image_bytes
    image = to_millimeters(decode_payload(data[_DEPTH_HEADER.size :]))
    if not message.format.startswith("32FC1"):
        return image
    _, scale, offset = _DEPTH_HEADER.unpack_from(data.data)
    return to_millimeters(scale / np.where(image > 0, image - offset, np.nan))


def to_millimeters(image: np.ndarray, unit: float = 1000.0) -> np.ndarray:
    """An integer `image` is in millimeters already. A float one is in `unit` millimeters, and saturates at 65,535."""
    if image.ndim != 2 or image.dtype.itemsize == 1:
        raise UnderstudyError("the depth was saved with 8 bits, as JPEG is, and has lost its distances")
    if image.dtype.kind == "f":
        image = np.rint(np.nan_to_num(image.astype(float) * unit, posinf=0, neginf=0))
    return image.clip(0, 65535).astype(np.uint16)
