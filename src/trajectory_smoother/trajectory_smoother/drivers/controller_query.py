"""Queries the joint order and the command interface of a ros2_control controller that takes values by index."""

import time
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.client import Client
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.task import Future

from policy_core.robot.schema import JointGroupConfig
from policy_core.status import Condition, StatusCode
from policy_ros.drivers import get_node_name
from policy_ros.endpoints import get_endpoint_id

_JOINT_PARAMETERS = "reference_and_state_dof_names", "dof_names", "joints"
"""Of pid_controller, whose first overrides its second, and of forward_command_controller."""
_INTERFACE_PARAMETERS = "reference_and_state_interfaces", "interface_name"
_DISCOVERY_TIMEOUT = 1.0
"""Seconds after which a subscriber whose parameter service has not appeared is assumed to have none."""
_RETRY_PERIOD = 2.0


class ControllerQuery:
    def __init__(self, node: Node, group: JointGroupConfig, topic: str) -> None:
        self._node = node
        self._group = group
        self._topic = topic
        self._subscriber_ids: list[bytes] = []
        self._clients: list[Client] = []
        self._requests: dict[Client, dict[str, Future]] = {}
        self._start_time = 0.0

    def poll_conditions(self, subscribers: list[Any]) -> list[Condition]:
        """`subscribers` are the `TopicEndpointInfo` of the command topic. Every new set of them is queried once."""
        subscriber_ids = sorted(map(get_endpoint_id, subscribers))
        elapsed = time.monotonic() - self._start_time
        if subscriber_ids != self._subscriber_ids or (not self._has_replies() and elapsed > _RETRY_PERIOD):
            self.close()
            self._subscriber_ids = subscriber_ids
            self._start_time = time.monotonic()
            # The graph lacks the node names of another ROS release, but a controller's topic is under its name.
            names = {get_node_name(endpoint) for endpoint in subscribers if endpoint.node_namespace.startswith("/")}
            names |= {self._topic.rpartition("/")[0]} - {""} if subscribers else set()
            self._clients = [self._node.create_client(GetParameters, f"{name}/get_parameters") for name in names]
            elapsed = 0.0
        for client in self._clients:
            if client not in self._requests and client.service_is_ready():
                # One request per name: rclcpp replies with no values at all if any name is undeclared.
                self._requests[client] = {
                    name: client.call_async(GetParameters.Request(names=[name]))
                    for name in _JOINT_PARAMETERS + _INTERFACE_PARAMETERS
                }
        if not self._has_replies() or (len(self._requests) < len(self._clients) and elapsed < _DISCOVERY_TIMEOUT):
            message = f"waiting for the controller on {self._topic} to report its joints"
            return [Condition(StatusCode.DRIVER_UNAVAILABLE, self._topic, message)]
        reasons = filter(None, map(self._find_mismatch, self._requests.values()))
        return [Condition(StatusCode.DRIVER_MISMATCH, self._topic, f"{self._topic} {reason}") for reason in reasons]

    def close(self) -> None:
        while self._clients:
            self._node.destroy_client(self._clients.pop())
        self._requests.clear()

    def _has_replies(self) -> bool:
        return all(future.done() for futures in self._requests.values() for future in futures.values())

    def _find_mismatch(self, futures: dict[str, Future]) -> str | None:
        values = {
            name: parameter_value_to_python(value)
            for name, future in futures.items()
            for value in future.result().values
        }
        joints = next(filter(None, map(values.get, _JOINT_PARAMETERS)), None)
        interface = next(filter(None, map(values.get, _INTERFACE_PARAMETERS)), "position")
        interface = interface[0] if isinstance(interface, list) else interface
        if not isinstance(joints, list):
            return None
        if joints != list(self._group.joints):
            return f"takes its joints in the order {', '.join(map(str, joints))}; use that order in the robot file"
        if interface != "position":
            return f"takes {interface} commands, not positions"
        if self._group.command.factor != self._group.state.factor:
            return "is a ros2_control controller, so command.unit and command.scale must equal those of state"
        return None
