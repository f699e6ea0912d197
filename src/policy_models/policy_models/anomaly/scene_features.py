"""The anomaly detector's image features: an edge map and a chromaticity histogram.

An encoder's features change more with clutter and lighting than with a moved camera or a missing object. These do not.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from policy_core.sensors.images import MODEL_SIZE

EDGE_MAP_SIZE = MODEL_SIZE // 8
_LOG_OFFSET = 12
"""Gray levels added before the logarithm, so that noise in dark regions does not produce edges."""
_EDGE_THRESHOLD = 0.3
_BIN_COUNT = 20
_BIN_WIDTH = 0.2
_HISTOGRAM_RANGE = [-(_BIN_COUNT + 1) / 2, (_BIN_COUNT - 1) / 2] * 2
_CHROMA_TRANSFORM = np.array([[1, -1, 0], [3**-0.5, 3**-0.5, -2 * 3**-0.5]], np.float32) / _BIN_WIDTH
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + _LOG_OFFSET)


class SceneFeatures(NamedTuple):
    edge_map: np.ndarray
    """(EDGE_MAP_SIZE, EDGE_MAP_SIZE) edge strength minus its local mean."""
    color_histogram: np.ndarray
    """(bins, bins) pixel counts by log chromaticity, which is invariant to the light's intensity."""
    edge_pixel_count: int

    @classmethod
    def from_image(cls, image: np.ndarray) -> Self:
        """`image` is preprocessed: uint8 (224, 224, 3)."""
        half_image = _downsample_image(image)
        chroma = cv2.transform(cv2.LUT(half_image, _LOG_TABLE), _CHROMA_TRANSFORM)
        histogram = cv2.calcHist([chroma], [0, 1], None, [_BIN_COUNT] * 2, _HISTOGRAM_RANGE)
        log_image = cv2.LUT(_downsample_image(half_image), _LOG_TABLE)
        channel_energy = cv2.Sobel(log_image, -1, 1, 0) ** 2 + cv2.Sobel(log_image, -1, 0, 1) ** 2
        energy = cv2.transform(channel_energy, np.ones((1, 3)))
        edges = cv2.GaussianBlur(energy / (energy + _EDGE_THRESHOLD**2), (0, 0), 1)
        edge_map = _downsample_image(edges - cv2.GaussianBlur(edges, (0, 0), 5))
        return cls(edge_map, histogram, int(np.count_nonzero(energy > _EDGE_THRESHOLD**2)))

    def compute_log_histogram(self, radius: int) -> np.ndarray:
        """(bins * bins + 1,) the log count of pixels within `radius` bins of every color, then of edge pixels."""
        kernel_size = (2 * radius + 1,) * 2
        counts = cv2.boxFilter(self.color_histogram, -1, kernel_size, normalize=False, borderType=cv2.BORDER_CONSTANT)
        return np.log(np.append(counts, np.float32(self.edge_pixel_count)) + 3)


def _downsample_image(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
