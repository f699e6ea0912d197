import itertools
import struct
from types import SimpleNamespace

import numpy as np
import pytest

from policy_core.errors import UnderstudyError
from policy_core.sensors.depth import decode_depth


def encode_rvl(depth):
    """Pixel by pixel, with hexadecimal digits for nibbles."""
    integers = []
    previous = 0
    runs = [list(run) for _, run in itertools.groupby(depth.ravel().tolist(), bool)]
    runs = [[], *runs] if runs[0][0] else runs
    for zeros, values in itertools.zip_longest(runs[::2], runs[1::2], fillvalue=[]):
        integers += len(zeros), len(values)
        for value in values:
            integers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    digits = ""
    for integer in integers:
        *low_digits, last_digit = reversed(f"{integer:o}")
        digits += "".join(f"{int(digit) + 8:x}" for digit in low_digits) + last_digit
    uint32_values = [int(digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(digits), 8)]
    return bytes(12) + struct.pack(f"<{2 + len(uint32_values)}I", *depth.shape[::-1], *uint32_values)


@pytest.mark.parametrize("zero_fraction", [0, 0.4, 1])
def test_rvl_depth_is_exact_and_a_truncated_image_is_rejected(zero_fraction):
    rng = np.random.default_rng(0)
    depth = rng.integers(1, 65536, (12, 17)) * (rng.random((12, 17)) >= zero_fraction)
    message = SimpleNamespace(format="16UC1; compressedDepth rvl", data=encode_rvl(depth))
    assert np.array_equal(decode_depth(message), depth)
    message.data = message.data[:-4]
    with pytest.raises(UnderstudyError, match="not a whole RVL"):
        decode_depth(message)
