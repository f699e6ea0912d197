"""The live readings of the robot file's `sensors`."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig, get_driver_topic
from policy_core.sensors.interface import TARE_WINDOW, Sensor, compute_tare, decode_vector, find_latest_indices
from policy_core.sensors.watchdog import StreamWatchdog
from policy_core.stamps import read_header_stamp, to_nanoseconds
from policy_core.status import Condition


@dataclass
class _SensorBuffer:
    sensor: Sensor
    watchdog: StreamWatchdog
    stamps: deque[int] = field(default_factory=deque)
    readings: deque[np.ndarray] = field(default_factory=deque)
    tare: np.ndarray | float | None = None

    def compute_tare(self, stamp: int) -> np.ndarray | float:
        return compute_tare(self.sensor, np.array(self.stamps), self.readings, stamp)

    def sample_at(self, stamp: int) -> np.ndarray:
        reading = self.readings[int(find_latest_indices(np.array(self.stamps), stamp))]
        return reading - (self.compute_tare(stamp) if self.tare is None else self.tare)


class SensorTracker:
    def __init__(self, robot: RobotConfig, namespace: str = "", names: Iterable[str] | None = None) -> None:
        """`namespace` is the drivers', and `names` are all sensors by default. Times are in nanoseconds."""
        self._retention = to_nanoseconds(robot.timeouts.camera) + TARE_WINDOW
        self._buffers = {}
        sensors = robot.create_sensors()
        for name in sensors if names is None else names:
            topic = get_driver_topic(robot.sensors[name].topic, namespace)
            watchdog = StreamWatchdog(topic, robot.sensors[name].timeout, f"{topic} (sensor {name})")
            self._buffers[name] = _SensorBuffer(sensors[name], watchdog)

    def add_message(self, name: str, message: Any, now: int) -> None:
        """A message without a stamp gets `now`."""
        buffer = self._buffers[name]
        try:
            values = decode_vector(buffer.sensor, message)
        except UnderstudyError as error:
            buffer.watchdog.reject_message(f"is unusable: {error}")
            return
        stamp = read_header_stamp(message) or now
        if values is None or not buffer.watchdog.accept_message(stamp, now):
            return
        if buffer.stamps and stamp < buffer.stamps[-1]:
            buffer.stamps.clear()
            buffer.readings.clear()
        buffer.stamps.append(stamp)
        buffer.readings.append(values)
        while len(buffer.stamps) > 1 and buffer.stamps[1] <= now - self._retention:
            buffer.stamps.popleft()
            buffer.readings.popleft()

    def set_tare(self, start_stamp: int | None) -> None:
        """At the start of an episode. With None, every sample is tared as if an episode started with it."""
        for buffer in self._buffers.values():
            buffer.tare = buffer.compute_tare(start_stamp) if start_stamp and buffer.stamps else None

    def get_conditions(self, now: int) -> list[Condition]:
        return [condition for x in self._buffers.values() if (condition := x.watchdog.get_condition(now))]

    def get_latest_reading(self, name: str) -> np.ndarray | None:
        """None before the first message, and without a tare."""
        buffer = self._buffers[name]
        return None if buffer.tare is None else buffer.readings[-1] - buffer.tare

    def sample_features(self, stamp: int) -> dict[str, np.ndarray]:
        """For `Observation.features`. Every sensor must have a reading."""
        return {buffer.sensor.get_feature_spec().key: buffer.sample_at(stamp) for buffer in self._buffers.values()}
