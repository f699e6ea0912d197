"""The extension point `understudy.sensors`: how one type of message becomes a policy's input."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from pydantic import ValidationError

from policy_core.errors import UnderstudyError
from policy_core.features import FeatureSpec
from policy_core.registry import Registry
from policy_core.stamps import to_nanoseconds

TARE_WINDOW = to_nanoseconds(0.2)


class Sensor(Protocol):
    """The entry point is a class. Its constructor takes the sensor's name, then `options` as keyword arguments.

    If it has a true attribute `is_tared`, its readings are relative to those at the start of the episode.
    """

    @property
    def message_types(self) -> tuple[str, ...]:
        """The types that a bag may have, such as `geometry_msgs/msg/WrenchStamped`. Nodes subscribe to the first."""

    def get_feature_spec(self) -> FeatureSpec: ...

    def decode_message(self, message: Any) -> Any:
        """An array, or None to ignore it. `message` is from rclpy or a bag. Raises `UnderstudyError` if invalid."""


def create_sensor(sensor_type: str, name: str, /, **options: Any) -> Sensor:
    sensor_class = Registry.SENSORS.load_extension(sensor_type)
    try:
        return sensor_class(name, **options)
    except ValidationError as error:
        reasons = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise UnderstudyError(f"invalid options for sensor type {sensor_type}: {reasons}") from None
    except (TypeError, ValueError) as error:
        raise UnderstudyError(f"invalid options for sensor type {sensor_type}: {error}") from error


def decode_vector(sensor: Sensor, message: Any) -> np.ndarray | None:
    """The float32 (elements,) reading in `message`, checked against the sensor's `FeatureSpec`."""
    if (reading := sensor.decode_message(message)) is None:
        return None
    values = np.asarray(reading, np.float32)
    expected_shape = sensor.get_feature_spec().shape
    if values.shape != expected_shape:
        raise UnderstudyError(f"the reading has shape {values.shape}; expected {expected_shape}")
    if not np.isfinite(values).all():
        raise UnderstudyError("the reading contains NaN or infinity")
    return values


def compute_tare(
    sensor: Sensor, stamps: np.ndarray, readings: Sequence[np.ndarray] | np.ndarray, start_stamp: int
) -> np.ndarray | float:
    """What to subtract in an episode from `start_stamp`: the mean reading of the `TARE_WINDOW` before it, or 0."""
    if not getattr(sensor, "is_tared", False):
        return 0.0
    first, last = find_latest_indices(stamps, np.array([start_stamp - TARE_WINDOW, start_stamp]))
    return np.mean([readings[index] for index in range(first, last + 1)], axis=0)


def find_latest_indices(stamps: np.ndarray, query_stamps: np.ndarray | int) -> np.ndarray:
    """For each query, the index of the last of the increasing `stamps` that is not later; 0 if all are later.

    This pairs sensor readings with frames, in `convert` and on the live robot alike.
    """
    return np.maximum(np.searchsorted(stamps, query_stamps, side="right") - 1, 0)
