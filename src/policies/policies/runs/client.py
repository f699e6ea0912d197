"""Loads, homes, arms and stops a launched graph. Its methods block, so the node must spin in another thread."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_msgs.msg import Float64, String
from std_srvs.srv import SetBool, Trigger

from policy_core.errors import UnderstudyError
from policy_core.robot.topics import HOME_SERVICE, SOURCE_TOPIC, is_operator_source
from policy_core.stamps import read_time
from policy_core.status import StatusCode
from policy_ros import qos
from policy_ros.diagnostics import NodeStatus, decode_status, find_status_message
from policy_ros.names import ARM_SERVICE, PROGRESS_TOPIC, SMOOTHER_STATE_TOPIC

_DISCOVERY_TIMEOUT = 10.0
_MOTION_TIMEOUT = 120.0
_LOAD_TIMEOUT = 300.0
_RETRY_DURATION = 2.0
"""Seconds. It is short, so that a refused motion never starts by surprise later."""


class RunResult(NamedTuple):
    stop_cause: str
    """`done`, `time_limit`, `operator`, or the status code of a fault."""
    message: str
    duration: float
    has_intervention: bool


def wait_until(predicate: Callable[[], object], timeout: float, description: str) -> None:
    deadline = time.monotonic() + timeout
    while not predicate():
        if time.monotonic() > deadline:
            raise UnderstudyError(f"waited {timeout:g} s for {description}")
        time.sleep(0.02)


class GraphClient:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._statuses: dict[str, tuple[int, NodeStatus]] = {}
        """By role, with the stamp."""
        self._policy_node_name = ""
        self._smoother_state = ""
        self._is_done = False
        self._has_intervention = False
        self.motion_count = 0
        """Of the motions that were started."""
        self._arm_client = node.create_client(SetBool, ARM_SERVICE)
        self._home_client = node.create_client(Trigger, HOME_SERVICE)
        self._parameter_clients: dict[str, Any] = {}
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        node.create_subscription(String, SMOOTHER_STATE_TOPIC, self._on_smoother_state, qos.LATCHED)
        node.create_subscription(String, SOURCE_TOPIC, self._on_source, 10)
        node.create_subscription(Float64, PROGRESS_TOPIC, self._on_progress, 10)

    def load_policy(self, directory: Path, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        """Make the policy node run `directory`. Raises `UnderstudyError` if it cannot, or if the robot is in use."""
        description = f"the policy node and the smoother under {self._node.get_namespace()}. Is the graph launched?"
        wait_until(lambda: self._policy_node_name and self._smoother_state, _DISCOVERY_TIMEOUT, description)
        if self._smoother_state in ("armed", "homing"):
            raise UnderstudyError(f"the smoother is {self._smoother_state}; disarm first")
        if (service := f"{self._policy_node_name}/set_parameters") not in self._parameter_clients:
            self._parameter_clients[service] = self._node.create_client(SetParameters, service)
        request = SetParameters.Request(parameters=[Parameter("folder", value=str(directory)).to_parameter_msg()])
        (result,) = self._call_service(self._parameter_clients[service], request).results
        if not result.successful:
            raise UnderstudyError(result.reason)
        stamp = self._get_time()

        def has_loaded() -> bool:
            status_stamp, status = self._statuses["policy"]
            return status_stamp > stamp and status.state != "loading"

        wait_until(lambda: has_loaded() or is_cancelled(), _LOAD_TIMEOUT, "the policy to load")
        if has_loaded() and (status := self._statuses["policy"][1]).state == "error":
            raise UnderstudyError(status.message)

    def move_home(self, is_cancelled: Callable[[], bool]) -> None:
        try:
            self._start_motion(self._home_client, Trigger.Request(), "homing", is_cancelled)
            wait_until(lambda: self._smoother_state != "homing" or is_cancelled(), _MOTION_TIMEOUT, "homing to end")
        finally:
            status = self._stop_motion()
        if status.fault:
            raise UnderstudyError(f"homing failed: {status.fault.message}")

    def run_policy(self, time_limit: float, is_cancelled: Callable[[], bool]) -> RunResult:
        """Arm, and return once the robot has stopped. An exception disarms too."""
        self._is_done = False
        self._has_intervention = False
        try:
            self._start_motion(self._arm_client, SetBool.Request(data=True), "armed", is_cancelled)
            start_time = time.monotonic()
            while not (self._is_done or self._smoother_state != "armed" or is_cancelled()):
                if time.monotonic() > start_time + time_limit:
                    break
                time.sleep(0.02)
            duration = time.monotonic() - start_time
        finally:
            status = self._stop_motion()
        if status.fault:
            return RunResult(status.fault.code, status.fault.message, duration, self._has_intervention)
        stop_cause = "done" if self._is_done else "time_limit" if duration > time_limit else "operator"
        return RunResult(stop_cause, "", duration, self._has_intervention)

    def _start_motion(self, client: Any, request: Any, state: str, is_cancelled: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _RETRY_DURATION
        while not is_cancelled():
            if (response := self._call_service(client, request)).success:
                self.motion_count += 1
                with suppress(UnderstudyError):  # A fault may have replaced the state before it was received.
                    wait_until(lambda: self._smoother_state == state, _RETRY_DURATION, state)
                return
            if time.monotonic() > deadline:
                raise UnderstudyError(response.message)
            time.sleep(0.1)
        raise UnderstudyError("it was cancelled before the robot moved")

    def _stop_motion(self) -> NodeStatus:
        """Disarm, and return the smoother's status at rest."""
        stamp = self._get_time()
        self._call_service(self._arm_client, SetBool.Request(data=False))

        def is_at_rest() -> bool:
            status_stamp, status = self._statuses.get("smoother", (0, NodeStatus("", "")))
            is_braking = any(condition.code is StatusCode.BRAKING for condition in status.conditions)
            return status_stamp > stamp and status.state in ("disarmed", "fault") and not is_braking

        wait_until(is_at_rest, _DISCOVERY_TIMEOUT, "the robot to stop")
        return self._statuses["smoother"][1]

    def _call_service(self, client: Any, request: Any) -> Any:
        wait_until(client.service_is_ready, _DISCOVERY_TIMEOUT, f"the service {client.srv_name}")
        future = client.call_async(request)
        wait_until(future.done, _DISCOVERY_TIMEOUT, f"{client.srv_name} to respond")
        return future.result()

    def _get_time(self) -> int:
        return self._node.get_clock().now().nanoseconds

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for role in "policy", "smoother":
            if status := find_status_message(message.status, self._node.get_namespace(), role):
                self._statuses[role] = read_time(message.header.stamp), decode_status(status)
                if role == "policy":
                    self._policy_node_name = status.name

    def _on_smoother_state(self, message: String) -> None:
        self._smoother_state = message.data

    def _on_source(self, message: String) -> None:
        self._has_intervention |= is_operator_source(message.data)

    def _on_progress(self, message: Float64) -> None:
        self._is_done |= message.data == 1
