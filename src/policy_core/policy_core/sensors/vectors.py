"""The built-in sensors whose messages are a few numbers."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, validate_call

from policy_core.errors import UnderstudyError
from policy_core.features import FeatureSpec


def _read_vector(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]


class VectorSensor:
    def __init__(self, name: str, element_names: list[str]) -> None:
        self._spec = FeatureSpec.from_names(f"observation.{name}", element_names)

    def get_feature_spec(self) -> FeatureSpec:
        return self._spec


class WrenchSensor(VectorSensor):
    message_types = ("geometry_msgs/msg/WrenchStamped",)
    is_tared = True

    def __init__(self, name: str) -> None:
        super().__init__(name, [f"{part}_{axis}" for part in ("force", "torque") for axis in "xyz"])

    def decode_message(self, message: Any) -> np.ndarray:
        return np.array(_read_vector(message.wrench.force) + _read_vector(message.wrench.torque))


class PoseSensor(VectorSensor):
    """The position, and the frame's x and y axes. Unlike a quaternion's sign, they never jump."""

    message_types = ("geometry_msgs/msg/PoseStamped",)

    def __init__(self, name: str) -> None:
        super().__init__(name, [f"{part}_{axis}" for part in ("position", "x_axis", "y_axis") for axis in "xyz"])

    def decode_message(self, message: Any) -> np.ndarray:
        orientation = message.pose.orientation
        vector = np.array(_read_vector(orientation))
        if not (squared_norm := vector @ vector + orientation.w**2) > 0.25:
            raise UnderstudyError("its orientation is not a unit quaternion")
        axes = np.eye(3)[:2]
        axes += 2 * np.cross(vector, np.cross(vector, axes) + orientation.w * axes) / squared_norm
        return np.append(_read_vector(message.pose.position), axes)


class ArraySensor(VectorSensor):
    @validate_call
    def __init__(
        self,
        name: str,
        size: Annotated[int, Field(ge=1, le=4096, strict=True)],
        dtype: Literal["float64", "float32", "int32"] = "float64",
    ) -> None:
        super().__init__(name, [f"value_{index}" for index in range(size)])
        self.message_types = (f"std_msgs/msg/{dtype.capitalize()}MultiArray",)

    def decode_message(self, message: Any) -> np.ndarray:
        return np.asarray(message.data)


class JointVelocitySensor(VectorSensor):
    message_types = ("sensor_msgs/msg/JointState",)
    field_name = "velocity"

    @validate_call
    def __init__(self, name: str, joints: Annotated[list[str], Field(min_length=1)]) -> None:
        super().__init__(name, joints)
        self._joints = joints

    def decode_message(self, message: Any) -> np.ndarray | None:
        if set(self._joints).isdisjoint(message.name):  # It is from another driver on the same topic.
            return None
        values = dict(zip(message.name, getattr(message, self.field_name), strict=False))
        if missing_joints := [joint for joint in self._joints if joint not in values]:
            raise UnderstudyError(f"it has no {self.field_name} of {', '.join(missing_joints)}")
        return np.array([values[joint] for joint in self._joints])


class JointEffortSensor(JointVelocitySensor):
    field_name = "effort"
