"""A sensor: a force-torque reading."""

from typing import Any

import numpy as np

from policy_core.features import FeatureSpec


class WrenchSensor:
    message_types = ("geometry_msgs/msg/WrenchStamped",)

    def __init__(self, name: str, scale: float = 1.0) -> None:
        self._name = name
        self._scale = float(scale)

    def get_feature_spec(self) -> FeatureSpec:
        return FeatureSpec.from_names(f"observation.{self._name}", ["fx", "fy", "fz", "tx", "ty", "tz"])

    def decode_message(self, message: Any) -> np.ndarray:
        force = message.wrench.force
        torque = message.wrench.torque
        return self._scale * np.array([force.x, force.y, force.z, torque.x, torque.y, torque.z])
