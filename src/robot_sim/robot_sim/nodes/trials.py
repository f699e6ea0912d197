"""Runs trials on a graph launched with sim:=true: resets the scene, arms, and counts successes."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, Float64MultiArray, String
from std_srvs.srv import SetBool, Trigger

from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import SIM_NAMESPACE
from policy_core.sensors.images import decode_image
from policy_core.status import Condition
from policy_ros import qos
from policy_ros.diagnostics import find_status
from robot_sim.rollout.video import TrialRecording, write_video
from robot_sim.tasks.builtin import create_builtin_task

_STARTUP_TIMEOUT = 120.0
_MAX_BRAKING_SECONDS = 1.3


class TrialClient(Node):
    """Its topic and service names are absolute, so that no namespace remapping can make it arm a real robot."""

    def __init__(self) -> None:
        super().__init__("trials")
        self.is_armed = False
        self.fault: Condition | None = None
        """The smoother's, as last reported."""
        self._has_succeeded = False
        self.qpos_history: list[Any] = []
        self._goal: np.ndarray | None = None
        self._arm_client = self.create_client(SetBool, f"{SIM_NAMESPACE}/smoother/arm")
        self._reset_client = self.create_client(Trigger, f"{SIM_NAMESPACE}/reset")
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        self.create_subscription(Image, f"{SIM_NAMESPACE}/policy/goal_image", self._on_goal, qos.LATCHED)
        self.create_subscription(Bool, f"{SIM_NAMESPACE}/success", self._on_success, qos.LATCHED)
        self.create_subscription(String, f"{SIM_NAMESPACE}/smoother/state", self._on_smoother_state, qos.LATCHED)
        self.create_subscription(Float64MultiArray, f"{SIM_NAMESPACE}/scene", self._on_scene, 10)
        self._executor = EventsExecutor()
        self._executor.add_node(self)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if status := find_status(message.status, SIM_NAMESPACE, "smoother"):
            self.fault = status.fault

    def _on_goal(self, message: Image) -> None:
        self._goal = decode_image(message)

    def _on_success(self, message: Bool) -> None:
        self._has_succeeded = message.data

    def _on_smoother_state(self, message: String) -> None:
        self.is_armed = message.data == "armed"

    def _on_scene(self, message: Float64MultiArray) -> None:
        self.qpos_history.append(message.data)

    def wait_until(self, timeout: float, predicate: Callable[[], bool] = lambda: False) -> bool:
        """Spin for at most `timeout` seconds. Returns whether `predicate` holds."""
        deadline = time.monotonic() + timeout
        while not predicate() and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.05)
        return predicate()

    def call_service(self, client: Any, request: Any) -> Any:
        if client.wait_for_service(_STARTUP_TIMEOUT):
            future = client.call_async(request)
            if self.wait_until(10, future.done):
                return future.result()
        raise UnderstudyError(f"{client.srv_name} does not respond. Launch the robot with sim:=true first")

    def start_trial(self) -> None:
        """Reset the scene, and arm."""
        self.call_service(self._reset_client, Trigger.Request())
        self.wait_until(0.5)
        deadline = time.monotonic() + _STARTUP_TIMEOUT
        while not (response := self.call_service(self._arm_client, SetBool.Request(data=True))).success:
            if time.monotonic() > deadline:
                raise UnderstudyError(response.message)
            self.wait_until(0.5)
        self.wait_until(1, lambda: self.is_armed)
        self.qpos_history.clear()

    def stop_trial(self) -> Condition | None:
        """Disarm, wait for the robot to stop, and return the smoother's fault, if it has one."""
        self.call_service(self._arm_client, SetBool.Request(data=False))
        self.wait_until(_MAX_BRAKING_SECONDS)
        return self.fault

    def run_trial(self, time_limit: float) -> TrialRecording:
        self.start_trial()
        self.wait_until(time_limit, lambda: self._has_succeeded or not self.is_armed)
        has_succeeded = self._has_succeeded
        qpos_history = np.array(self.qpos_history)
        fault = self.stop_trial()
        failure = f"fault: {fault.message}" if fault else "out of time"
        return TrialRecording("success" if has_succeeded else failure, self._goal, qpos_history)


def main() -> None:
    rclpy.init()
    try:
        client = TrialClient()
        robot = load_robot(client.declare_parameter("robot", "hyundai_left").value)
        trial_count = client.declare_parameter("trials", 5).value
        video_path = client.declare_parameter("video", "").value
        if video_path and Path(video_path).exists():
            raise UnderstudyError(f"{video_path} exists. Choose another path")
        time_limit = create_builtin_task(robot).time_limit
        trials = []
        for trial_number in range(1, trial_count + 1):
            trials.append(client.run_trial(time_limit))
            log_info(f"Trial {trial_number} of {trial_count}: {trials[-1].outcome}")
        if video_path:
            log_info("Rendering the video")
            write_video(Path(video_path), robot, trials)
        print(f"{sum(trial.outcome == 'success' for trial in trials)} of {trial_count} trials succeeded")
    except UnderstudyError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        rclpy.try_shutdown()
