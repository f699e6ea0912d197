"""Finds a `joint_trajectory_controller`'s state topic, and passes its messages to the group's `ControllerClock`."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from control_msgs.msg import JointTrajectoryControllerState
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.subscription import Subscription

from policy_core.robot.angles import get_periods, shift_to_nearest_turn
from policy_core.robot.schema import SIM_NAMESPACE
from policy_core.stamps import read_time, to_nanoseconds
from policy_core.status import Condition, StatusCode
from policy_ros.robot_node import RobotNode
from trajectory_smoother.control.controller_clock import ControllerClock, ControllerState
from trajectory_smoother.state_machine import Smoother

_TYPE_NAME = "control_msgs/msg/JointTrajectoryControllerState"
_QOS = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
"""The first state after each trajectory gives its latency, so none may be dropped for a newer one."""
_MIN_PERIOD = to_nanoseconds(0.004)
"""A controller can run at 1 kHz. While no trajectory is pending, states closer than this are not decoded."""
_POSITION_TOLERANCE = 0.05


class ControllerStateReader:
    """The state topic is the command topic's sibling or, behind a relay or multiplexer, the one with these joints."""

    def __init__(
        self, node: RobotNode, smoother: Smoother, name: str, topic: str, on_state: Callable[[], None]
    ) -> None:
        """`topic` is the absolute command topic of the group `name`. `on_state` is called after every state."""
        self._node = node
        self._smoother = smoother
        self._name = name
        self._group = smoother.robot.groups[name]
        self._periods = get_periods(self._group)
        self._default_topic = f"{topic.rpartition('/')[0]}/controller_state"
        self._on_state = on_state
        self._subscriptions: dict[str, Subscription] = {}
        self._readable_topics: set[str] = set()
        self._unrelated_topics: set[str] = set()
        self._topic: str | None = None
        self._mismatch: str | None = None

    def poll_conditions(self) -> list[Condition]:
        if self._smoother.is_idle or not self._topic:
            self._update_subscriptions()
        if not (topic := self._topic):
            return []
        clock = self._smoother.clocks[self._name]
        timeout = to_nanoseconds(self._smoother.robot.timeouts.joint_state)
        if self._mismatch:
            return [Condition(StatusCode.DRIVER_MISMATCH, topic, f"{topic} {self._mismatch}")]
        if not clock.state or self._node.get_time() - clock.receive_time > timeout:
            return [Condition(StatusCode.DRIVER_UNAVAILABLE, topic, f"{topic} is silent; activate the controller")]
        return []

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)

    def _find_topics(self) -> set[str]:
        node = self._node
        topics = {topic for topic, types in node.get_topic_names_and_types() if _TYPE_NAME in types}
        topics = set(filter(node.count_publishers, topics))
        if self._default_topic in topics:
            return {self._default_topic}
        if self._topic and self._topic in topics:
            return {self._topic}
        is_simulated = node.driver_namespace == SIM_NAMESPACE
        return {
            topic for topic in topics - self._unrelated_topics if topic.startswith(f"{SIM_NAMESPACE}/") == is_simulated
        }

    def _update_subscriptions(self) -> None:
        topics = self._find_topics()
        for topic in self._subscriptions.keys() - topics:
            self._node.destroy_subscription(self._subscriptions.pop(topic))
        for topic in topics - self._subscriptions.keys():
            callback = functools.partial(self._on_message, topic)
            self._subscriptions[topic] = self._node.create_subscription(
                JointTrajectoryControllerState, topic, callback, _QOS, raw=True
            )
        self._readable_topics = set(filter(self._has_matching_definition, topics))
        if self._default_topic in self._readable_topics:
            self._select_topic(self._default_topic)
        elif self._topic not in self._readable_topics:
            self._select_topic(None)

    def _has_matching_definition(self, topic: str) -> bool:
        """The message's fields differ between releases of control_msgs."""
        node = self._node
        local_hashes = {
            str(endpoint.topic_type_hash)
            for endpoint in node.get_subscriptions_info_by_topic(topic)
            if endpoint.node_name == node.get_name()
        }
        if all(str(endpoint.topic_type_hash) in local_hashes for endpoint in node.get_publishers_info_by_topic(topic)):
            return True
        message = f"{topic} is from another release of control_msgs: speed scaling and late commands are not detected"
        node.get_logger().warning(message, throttle_duration_sec=600)
        return False

    def _select_topic(self, topic: str | None) -> None:
        if topic != self._topic:
            self._topic = topic
            self._mismatch = None
            if self._smoother.is_idle:
                self._smoother.clocks[self._name] = ControllerClock()

    def _on_message(self, topic: str, data: bytes) -> None:
        now = self._node.get_time()
        clock = self._smoother.clocks[self._name]
        if topic not in self._readable_topics or (not clock.is_pending and 0 <= now - clock.receive_time < _MIN_PERIOD):
            return
        message = deserialize_message(data, JointTrajectoryControllerState)
        if not self._topic and self._is_group_controller(topic, message, now):
            self._select_topic(topic)
        if topic != self._topic:
            return
        factor = getattr(message, "speed_scaling_factor", 1.0)  # early Jazzy releases lack it
        if not set(self._group.joints) <= set(message.joint_names):
            self._mismatch = f"reports other joints: {', '.join(message.joint_names)}"
        elif not 0 <= factor <= 1 and not math.isclose(factor, 1, rel_tol=1e-3):
            self._mismatch = f"reports a speed scaling factor of {factor:g}; it must be from 0 to 1"
        else:
            self._mismatch = None
            output = self._convert_positions(message.joint_names, message.output.positions, now)
            state = ControllerState(
                stamp=read_time(message.header.stamp),
                trajectory_time=read_time(message.reference.time_from_start),
                speed_factor=min(factor, 1.0),
                output=output if np.isfinite(output).all() else None,
            )
            self._smoother.clocks[self._name].update_state(state, now)
            self._on_state()

    def _is_group_controller(self, topic: str, message: JointTrajectoryControllerState, now: int) -> bool:
        if set(message.joint_names) != set(self._group.joints):
            self._unrelated_topics.add(topic)
            return False
        positions = self._convert_positions(message.joint_names, message.feedback.positions, now)
        return bool((np.abs(positions - self._get_measured_positions(now)) < _POSITION_TOLERANCE).all())

    def _get_measured_positions(self, now: int) -> np.ndarray:
        return self._smoother.joints.get_positions(now)[self._smoother.robot.columns[self._name]]

    def _convert_positions(self, names: Sequence[str], values: Sequence[float], now: int) -> np.ndarray:
        """(joints,) the controller's `values` in the robot file's order and units, and on the smoother's turn."""
        positions = self._group.select_joint_values(names, values) * self._group.command.factor
        if self._periods.any():
            return shift_to_nearest_turn(positions, self._get_measured_positions(now), self._periods)
        return positions
