"""Keeps sending a group's last positions once the smoother is silent. `HolderProcess` starts it.

Its standard input has a record of float64 per command of the smoother: the duration, then the final positions.
The end of that input means that the smoother has exited.
"""

import os
import sys
import time
from contextlib import suppress
from typing import Any

import numpy as np
import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState

from policy_core.commands.setpoints import Setpoints
from policy_core.files.documents import StrictModel
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.stamps import to_nanoseconds
from policy_ros import qos
from policy_ros.drivers import HOLDER_NODE, find_subscribers
from policy_ros.endpoints import get_endpoint_id
from policy_ros.messages import create_message, import_message_type
from policy_ros.robot_node import spin_node
from trajectory_smoother.control.motion import MIN_DURATION
from trajectory_smoother.drivers.position_hold import PositionHold


class HolderConfig(StrictModel):
    robot: RobotConfig
    """With one group, whose topics are absolute."""
    namespace: str
    use_sim_time: bool
    is_real: bool
    """A simulated robot is not held after the smoother exits."""


class HolderNode(Node):
    def __init__(self, config: HolderConfig) -> None:
        super().__init__(
            f"{HOLDER_NODE}_{os.getpid()}",
            namespace=config.namespace,
            parameter_overrides=[Parameter("use_sim_time", value=config.use_sim_time)],
            start_parameter_services=False,
        )
        (self._group,) = config.robot.groups.values()
        self._is_real = config.is_real
        self._joints = JointTracker(config.robot)
        self._hold = PositionHold(self._group)
        self._driver_ids: set[bytes] = set()
        self._has_smoother = True
        self._message_type = import_message_type(self._group.command.message_type)
        self.create_subscription(JointState, self._group.state.topic, self._on_state, qos.BEST_EFFORT_QUEUED)
        self.create_subscription(
            self._message_type, self._group.command.topic, self._on_command, qos.BEST_EFFORT_LATEST
        )
        self._publisher = self.create_publisher(self._message_type, self._group.command.topic, qos.RELIABLE_LATEST)
        self.create_timer(1 / config.robot.smoother.rate, self._on_tick, clock=Clock(clock_type=ClockType.STEADY_TIME))
        os.set_blocking(sys.stdin.fileno(), False)

    def is_finished(self) -> bool:
        return not self._has_smoother and not (self._hold.is_active and self._is_real)

    def _find_driver_ids(self) -> set[bytes]:
        return set(map(get_endpoint_id, find_subscribers(self, self._group.command.topic)))

    def _read_records(self) -> None:
        record_length = 1 + len(self._group.joints)
        with suppress(BlockingIOError):
            while data := os.read(sys.stdin.fileno(), 8 * record_length):
                record = np.frombuffer(data)
                self._hold.record_command(record[1:], time.monotonic_ns() + to_nanoseconds(record[0]))
                self._driver_ids = set()
            self._has_smoother = False

    def _on_state(self, message: JointState) -> None:
        # Stamped on arrival, so that an offset between clocks cannot drop the arm.
        self._joints.update_state(self._group.state.topic, message.name, message.position, 0, time.monotonic_ns())

    def _on_command(self, message: Any) -> None:
        self._read_records()  # the smoother writes each record before it publishes the command
        self._hold.observe_command(
            self._group.command.interface.decode_message(message, list(self._group.joints)).positions[-1:].ravel()
        )

    def _on_tick(self) -> None:
        self._read_records()
        now = time.monotonic_ns()
        if self._hold.is_active:
            driver_ids = self._find_driver_ids()
            self._driver_ids = self._driver_ids or driver_ids
            if (self._driver_ids or not self._has_smoother) and not self._driver_ids & driver_ids:
                self._hold.is_active = False  # the driver has stopped, and a restarted one gets nothing until arming
        reported = self._joints.get_positions(now) - self._joints.turn_offsets
        target = self._hold.update_target(reported / self._group.command.factor, now)
        if target is not None:
            positions = np.array([target, target])
            stamp = self.get_clock().now().nanoseconds
            setpoints = Setpoints(
                list(self._group.joints), stamp, np.array([0, MIN_DURATION]), positions, 0 * positions
            )
            self._publisher.publish(self._group.command.interface.encode_message(setpoints, create_message))


def main() -> None:
    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = HolderNode(HolderConfig.model_validate_json(sys.argv[1]))
    spin_node(node, node.is_finished)
    rclpy.shutdown()


if __name__ == "__main__":
    main()
