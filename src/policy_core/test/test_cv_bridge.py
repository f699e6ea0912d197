"""Decoded pixels against cv_bridge's, which runs on the system's Python, since its builds need NumPy 1."""

import os
import pickle
import subprocess
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from policy_core.sensors.depth import decode_depth
from policy_core.sensors.images import _ENCODINGS, decode_image

REFERENCE = """
import pickle, sys
from cv_bridge import CvBridge, CvBridgeError
from sensor_msgs.msg import CompressedImage, Image

def convert_message(fields, target_encoding):
    try:
        if "format" in fields:
            return CvBridge().compressed_imgmsg_to_cv2(CompressedImage(**fields), target_encoding).tolist()
        return CvBridge().imgmsg_to_cv2(Image(**fields), target_encoding).tolist()
    except (CvBridgeError, RuntimeError):
        return None

pickle.dump([convert_message(*case) for case in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""
RNG = np.random.default_rng(0)


def create_raw_fields(encoding, pixels):
    is_big_endian = pixels.dtype.byteorder == ">"
    sizes = {"height": 12, "width": 16, "step": pixels[0].nbytes, "is_bigendian": int(is_big_endian)}
    return {"encoding": encoding, "data": pixels.tobytes(), **sizes}


def create_noise(channels):
    return RNG.integers(256, size=(12, 16, channels), dtype=np.uint8)


def test_decoded_pixels_match_cv_bridge():
    distances = RNG.integers(65536, size=(12, 16))
    color_fields = [create_raw_fields(name, create_noise(channels)) for name, (channels, _) in _ENCODINGS.items()]
    color_fields += [
        {"format": name, "data": cv2.imencode(f".{name}", create_noise(3))[1].tobytes()} for name in ("png", "jpeg")
    ]
    depth = [
        create_raw_fields(name, distances.astype(dtype))
        for name, dtype in (("16UC1", "<u2"), ("16UC1", ">u2"), ("mono16", "<u2"))
    ]
    depth.append(create_raw_fields("32FC1", (distances / 1000).astype(np.float32)))
    cases = [(fields, "rgb8") for fields in color_fields] + [(fields, "passthrough") for fields in depth]
    # The portable ROS 2 has no cv_bridge, and its packages would hide the system's.
    environment = {key: value for key, value in os.environ.items() if "/.env/jazzy" not in value}
    process = subprocess.run(
        ["/usr/bin/python3", "-c", REFERENCE], input=pickle.dumps(cases), capture_output=True, env=environment
    )
    if b"No module named 'cv_bridge'" in process.stderr:
        pytest.skip("needs cv_bridge, which ./run test installs")
    assert not process.returncode, process.stderr.decode()
    unsupported = set()
    for (fields, target_encoding), expected in zip(cases, pickle.loads(process.stdout), strict=True):
        name = fields.get("encoding") or fields["format"]
        message = SimpleNamespace(**fields)
        if expected is None:
            unsupported.add(name)
        elif target_encoding == "rgb8":
            assert np.array_equal(decode_image(message), expected), name
        else:
            assert np.array_equal(
                decode_depth(message), np.rint(np.multiply(expected, 1000 if name == "32FC1" else 1))
            ), name
    assert unsupported <= {"uyvy", "yuyv", "yuv422_yuy2"}  # names that only ROS 2 has
