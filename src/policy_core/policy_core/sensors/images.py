"""Image decoding and preprocessing, identical in conversion, in training and on the live robot.

Messages are read by their field names, so those of rclpy and of rosbags both work.
"""

import io
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.robot.schema import Crop

MODEL_SIZE = 224
MAX_SIDE = 8192
_FILE_FORMATS = "JPEG", "PNG", "TIFF"

# Encoding: (channels, conversion to RGB). OpenCV names a Bayer pattern by its second row, ROS by its first.
_ENCODINGS: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}


def decode_image(message: Any) -> np.ndarray:
    """A `sensor_msgs` Image or CompressedImage as RGB, uint8 (height, width, 3)."""
    data = np.frombuffer(message.data, np.uint8)
    try:
        if hasattr(message, "format"):
            return _decode_compressed(data, message.format)
        return _decode_raw(data, message.encoding, message.height, message.width, message.step)
    except cv2.error as error:
        raise UnderstudyError(f"the image cannot be decoded ({error.err})") from None


def get_intact_signature(message: Any) -> object:
    """What decides whether an image message can be decoded, without decoding it. None if it may be truncated."""
    if not hasattr(message, "format"):
        return message.encoding, message.height, message.width, message.step, len(message.data)
    trailer = bytes(message.data[-12:]).rstrip(b"\0")
    is_complete = trailer.endswith((b"\xff\xd9", b"IEND\xaeB`\x82")) or (trailer and message.format.endswith("rvl"))
    return (message.format, bytes(message.data[:2])) if is_complete else None


def check_image_size(height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        raise UnderstudyError(f"the image is {width}x{height}, and the limit is {MAX_SIDE} pixels per side")


def get_pixel_rows(data: np.ndarray, encoding: str, height: int, width: int, step: int, pixel_size: int) -> np.ndarray:
    """(height, width, pixel_size) bytes, without the rows' padding."""
    check_image_size(height, width)
    if not height or not width or step < width * pixel_size or data.size < height * step:
        raise UnderstudyError(f"{data.size} bytes, {step} per row, do not hold a {width}x{height} {encoding} image")
    return data[: height * step].reshape(height, step)[:, : width * pixel_size].reshape(height, width, pixel_size)


def decode_image_bytes(data: np.ndarray | bytes, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """Decode an image file, in OpenCV's channel order. The size in its header is checked before any allocation."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FILE_FORMATS) as header:
            check_image_size(header.height, header.width)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except Image.DecompressionBombError:
        raise UnderstudyError(f"the image exceeds the limit of {MAX_SIDE} pixels per side") from None
    except (OSError, ValueError, cv2.error):
        image = None
    if image is None:
        raise UnderstudyError("the data is not a whole JPEG, PNG or TIFF image")
    return image


def _decode_raw(data: np.ndarray, encoding: str, height: int, width: int, step: int) -> np.ndarray:
    if encoding not in _ENCODINGS:
        raise UnderstudyError(f"encoding '{encoding}' is not supported; use one of {', '.join(_ENCODINGS)}")
    channels, conversion = _ENCODINGS[encoding]
    image = get_pixel_rows(data, encoding, height, width, step, channels)
    return image if conversion is None else cv2.cvtColor(image, conversion)


def _decode_compressed(data: np.ndarray, format_name: str) -> np.ndarray:
    # image_transport writes "<original encoding>; <codec> compressed <stored encoding>".
    original, _, stored = format_name.partition(";")
    if original.startswith(("16UC", "32FC", "mono16")) or (image := decode_image_bytes(data)).dtype != np.uint8:
        raise UnderstudyError(f"the data of format '{format_name}' is not an 8-bit JPEG or PNG image")
    if image.ndim == 2:
        encoding = original if original.startswith("bayer") else "mono8"
    else:
        encoding = ("rgb" if "compressed rgb" in stored else "bgr") + ("a8" if image.shape[2] == 4 else "8")
    return _decode_raw(image.ravel(), encoding, image.shape[0], image.shape[1], image.strides[0])


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR_RGB) -> np.ndarray:
    """Read a JPEG, PNG or TIFF file; by default as RGB uint8 (height, width, 3)."""
    if not path.is_file():
        raise UnderstudyError(f"there is no image at {path.absolute()}")
    with prefix_errors(path):
        return decode_image_bytes(path.read_bytes(), flags)


def encode_png(image: np.ndarray) -> bytes:
    """`image` is RGB (height, width, 3), or (height, width) with 8 or 16 bits."""
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)[1].tobytes()


def encode_jpeg(image: np.ndarray) -> bytes:
    """`image` is RGB uint8 (height, width, 3)."""
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def preprocess_image(image: np.ndarray, crop: Crop | None = None) -> np.ndarray:
    """Apply `crop`, (x, y, width, height), and resize bilinearly to the models' (224, 224, 3)."""
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
        raise UnderstudyError(f"an image must be uint8 RGB (height, width, 3), not {image.dtype} {image.shape}")
    return cv2.resize(crop_image(image, crop), (MODEL_SIZE, MODEL_SIZE), interpolation=cv2.INTER_LINEAR)


def crop_image(image: np.ndarray, crop: Crop | None) -> np.ndarray:
    if not crop:
        return image
    x, y, width, height = crop
    if x + width > image.shape[1] or y + height > image.shape[0]:
        raise UnderstudyError(f"crop {list(crop)} leaves the {image.shape[1]}x{image.shape[0]} image")
    return image[y : y + height, x : x + width]


def downscale_images(images: np.ndarray, size: int) -> np.ndarray:
    """uint8 (cameras, 224, 224, 3) to (cameras, size, size, 3). Averaging by area suppresses noise."""
    return np.stack([cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA) for image in images])
