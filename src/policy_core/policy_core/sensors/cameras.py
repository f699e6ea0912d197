"""The built-in sensors, which decode a camera's `topic` and `depth`."""

from typing import Any

import numpy as np

from policy_core.features import FeatureSpec
from policy_core.sensors.depth import decode_depth
from policy_core.sensors.images import decode_image

IMAGE_MESSAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"


class ColorSensor:
    message_types = IMAGE_MESSAGE_TYPES

    def __init__(self, name: str) -> None:
        self._key = f"observation.images.{name}"

    def get_feature_spec(self) -> FeatureSpec:
        return FeatureSpec(key=self._key, dtype="uint8", shape=(-1, -1, 3), names=("height", "width", "channels"))

    def decode_message(self, message: Any) -> np.ndarray:
        return decode_image(message)


class DepthSensor:
    message_types = IMAGE_MESSAGE_TYPES

    def __init__(self, name: str) -> None:
        self._key = f"observation.images.{name}_depth"

    def get_feature_spec(self) -> FeatureSpec:
        return FeatureSpec(key=self._key, dtype="uint16", shape=(-1, -1), names=("height", "width"))

    def decode_message(self, message: Any) -> np.ndarray:
        return decode_depth(message)
