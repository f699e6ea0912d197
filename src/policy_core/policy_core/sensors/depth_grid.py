"""A depth image as a policy's input. It needs no alignment with a color camera."""

from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field, validate_call

from policy_core.robot.schema import Crop
from policy_core.sensors.cameras import IMAGE_MESSAGE_TYPES
from policy_core.sensors.depth import decode_depth
from policy_core.sensors.images import crop_image
from policy_core.sensors.vectors import VectorSensor

CellCount = Annotated[int, Field(ge=1, le=32, strict=True)]
_CELL_SIZE = 16
"""The pixels that are sampled along each side of a cell."""
_NEAR_QUANTILE = 0.1
_MIN_VALID_COUNT = 20


class DepthGridSensor(VectorSensor):
    """The meters to the nearest surface in every cell of a grid. Holes are ignored, unless they fill the cell."""

    message_types = IMAGE_MESSAGE_TYPES

    @validate_call
    def __init__(
        self,
        name: str,
        rows: CellCount = 6,
        columns: CellCount = 8,
        max_depth: Annotated[float, Field(gt=0, le=65)] = 2.0,
        crop: Crop | None = None,
    ) -> None:
        super().__init__(name, [f"cell_{row}_{column}" for row in range(rows) for column in range(columns)])
        self._shape = rows, columns
        self._max_depth = max_depth
        self._crop = crop

    def decode_message(self, message: Any) -> np.ndarray:
        return self.compute_grid(decode_depth(message))

    def compute_grid(self, image: np.ndarray) -> np.ndarray:
        """From uint16 millimeters, in which 0 is a hole."""
        rows, columns = self._shape
        size = columns * _CELL_SIZE, rows * _CELL_SIZE
        # Interpolation would average holes with distances.
        samples = cv2.resize(crop_image(image, self._crop), size, interpolation=cv2.INTER_NEAREST_EXACT)
        cells = samples.reshape(rows, _CELL_SIZE, columns, _CELL_SIZE).swapaxes(1, 2).reshape(rows * columns, -1)
        valid_counts = np.count_nonzero(cells, axis=1)
        ranks = (cells.shape[1] - 1 - (1 - _NEAR_QUANTILE) * (valid_counts - 1).clip(0)).astype(int)
        distances = np.sort(cells)[np.arange(len(cells)), ranks] / 1000
        return np.where(valid_counts < _MIN_VALID_COUNT, self._max_depth, distances.clip(max=self._max_depth))
