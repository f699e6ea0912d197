import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import fixtures
from policy_core.errors import UnderstudyError
from policy_core.sensors.depth import decode_depth
from policy_core.sensors.images import decode_image, encode_png, preprocess_image

PIXELS = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8)


def create_raw_message(data, encoding="rgb8", step=15):
    return SimpleNamespace(data=data.tobytes(), encoding=encoding, height=4, width=5, step=step)


@pytest.mark.parametrize(
    "fields", fixtures.create_red_messages(), ids=lambda fields: fields.get("encoding") or fields["format"]
)
def test_decoding_preserves_red_in_every_encoding(fields):
    assert fixtures.is_red(decode_image(SimpleNamespace(**fields)))


def test_unknown_encoding_is_rejected_by_name():
    with pytest.raises(UnderstudyError, match="'nv24'"):
        decode_image(create_raw_message(PIXELS, "nv24"))


def test_padded_rows_give_exact_pixels():
    assert (decode_image(create_raw_message(np.pad(PIXELS.reshape(4, 15), [(0, 0), (0, 5)]), step=20)) == PIXELS).all()


def test_short_buffer_is_rejected():
    with pytest.raises(UnderstudyError, match="59 bytes"):
        decode_image(create_raw_message(PIXELS.ravel()[:-1]))


def test_resizing_matches_torch_bilinear():
    import torch

    image = np.random.default_rng(1).integers(256, size=(480, 640, 3), dtype=np.uint8)
    expected = torch.nn.functional.interpolate(torch.tensor(image).permute(2, 0, 1)[None].float(), 224, mode="bilinear")
    assert np.abs(preprocess_image(image) - expected[0].permute(1, 2, 0).numpy()).max() <= 1


def test_crop_is_x_y_width_height_and_must_fit():
    image = np.random.default_rng(2).integers(256, size=(300, 400, 3), dtype=np.uint8)
    assert (preprocess_image(image, (100, 10, 224, 224)) == image[10:234, 100:324]).all()
    with pytest.raises(UnderstudyError, match="400x300"):
        preprocess_image(image, (200, 0, 224, 224))


def create_compressed_message(format, data):
    return SimpleNamespace(format=format, data=bytes(data))


def create_depth_message(values, encoding, padding=0):
    rows = np.pad(values.view(np.uint8), [(0, 0), (0, padding)])
    is_big_endian = values.dtype.byteorder == ">"
    return SimpleNamespace(
        data=rows.tobytes(), encoding=encoding, height=4, width=5, step=rows.shape[1], is_bigendian=is_big_endian
    )


MILLIMETERS = np.full((4, 5), 2500, np.uint16)
INVERSE_DEPTH_DATA = struct.pack("<iff", 0, 10100, -1009) + encode_png(np.full((4, 5), 10100 / 2.5 - 1009, np.uint16))


@pytest.mark.parametrize(
    "message",
    [
        create_depth_message(MILLIMETERS, "16UC1"),
        create_depth_message(MILLIMETERS.astype(">u2"), "16UC1", padding=3),
        create_depth_message(MILLIMETERS / np.float32(1000), "32FC1"),
        create_depth_message((MILLIMETERS / 1000).astype(">f4"), "32FC1", padding=4),
        create_compressed_message("16UC1; png compressed ", encode_png(MILLIMETERS)),
        create_compressed_message("16UC1; compressedDepth png", bytes(12) + encode_png(MILLIMETERS)),
        create_compressed_message("32FC1; compressedDepth", INVERSE_DEPTH_DATA),
    ],
)
def test_depth_is_2500_mm_in_every_form(message):
    image = decode_depth(message)
    assert image.dtype == np.uint16 and np.array_equal(image, MILLIMETERS)


def test_invalid_depth_is_zero_and_large_depth_saturates():
    values = np.tile(np.float32([np.nan, np.inf, -1, 70, 0.001]), (4, 1))
    assert decode_depth(create_depth_message(values, "32FC1"))[0].tolist() == [0, 0, 0, 65535, 1]


def test_depth_saved_as_jpeg_is_rejected():
    message = create_compressed_message(
        "16UC1; jpeg compressed ", cv2.imencode(".jpg", np.full((4, 5), 255, np.uint8))[1]
    )
    with pytest.raises(UnderstudyError, match="lost its distances"):
        decode_depth(message)
    with pytest.raises(UnderstudyError, match="not an 8-bit"):
        decode_image(message)


def test_oversized_image_is_rejected_before_decoding():
    with pytest.raises(UnderstudyError, match="9000x2, and the limit is 8192"):
        decode_image(create_compressed_message("png", encode_png(np.zeros((2, 9000), np.uint8))[:60]))
