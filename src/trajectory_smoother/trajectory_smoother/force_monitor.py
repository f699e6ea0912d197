"""Enforces the `max_force` and `max_torque` of the robot file's sensors."""

import math
from collections.abc import Iterator

from policy_core.robot.schema import RobotConfig
from policy_core.sensors.sensor_tracker import SensorTracker
from policy_core.status import Condition, StatusCode

_RETREAT_MARGIN = 0.1
"""The fraction of the limit by which a load may grow while the robot goes home from a contact."""


class ForceMonitor:
    """It tares once, at the first motion. A tare at every arming would let the force grow by the limit each time."""

    def __init__(self, robot: RobotConfig, namespace: str) -> None:
        self._configs = {name: config for name, config in robot.sensors.items() if config.has_limit}
        self.sensor_names = list(self._configs)
        self.sensors = SensorTracker(robot, namespace, self.sensor_names)
        self._is_tared = False
        self._retreat_limits: dict[tuple[str, str], float] = {}

    def start_motion(self, now: int) -> None:
        if not self._is_tared:
            self.sensors.set_tare(now)
            self._is_tared = True

    def get_conditions(self, now: int, is_homing: bool) -> list[Condition]:
        """Homing may start above a limit, so that the robot can leave the contact that stopped it."""
        conditions = self.sensors.get_conditions(now)
        for name, key, load, limit in self._iterate_loads():
            if load <= limit:
                self._retreat_limits.pop((name, key), None)
            elif not is_homing or load > self._retreat_limits.get((name, key), limit):
                message = f"sensor {name} reads {load:.3g}; {key} is {limit:g}"
                conditions.append(Condition(StatusCode.FORCE_LIMIT, name, message))
        return conditions

    def allow_retreat(self) -> None:
        """The allowance is not raised again until the load has been within its limit."""
        for name, key, load, limit in self._iterate_loads():
            if load > limit:
                self._retreat_limits.setdefault((name, key), load + _RETREAT_MARGIN * limit)

    def _iterate_loads(self) -> Iterator[tuple[str, str, float, float]]:
        """The sensor's name, the limit's key, the magnitude and the limit."""
        for name, config in self._configs.items():
            if (wrench := self.sensors.get_latest_reading(name)) is not None:
                yield name, "max_force", math.hypot(*wrench[:3]), config.max_force or math.inf
                yield name, "max_torque", math.hypot(*wrench[3:]), config.max_torque or math.inf
