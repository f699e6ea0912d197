"""Latency from a camera stamp to its command, through the launched nodes. This process emulates the drivers."""

import time
from typing import Any

import numpy as np
import psutil
import rclpy
from control_msgs.action import GripperCommand
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.action import ActionServer
from rclpy.action.server import ServerGoalHandle
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.node import Node
from rosidl_runtime_py.utilities import get_message
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String
from std_srvs.srv import SetBool

from benchmarks.measure import Row
from benchmarks.models import reference
from policy_core.chunk import Observation
from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import SIM_NAMESPACE, RobotConfig, get_driver_topic
from policy_core.stamps import read_time, to_nanoseconds
from policy_models.metadata import BuiltinFamily
from policy_ros import qos
from policy_ros.diagnostics import find_status
from policy_ros.inference_report import INFERENCE_REPORT_TOPIC, InferenceReport
from policy_ros.messages import create_header, create_image_message, create_joint_state_message
from tools.launching import launch_graph

_SECONDS = 20
_JOINT_RATE = 100


class _DriverNode(Node):
    """A stationary robot, with cameras at its frame rate. It is under /sim, as its policy requires."""

    def __init__(self, robot: RobotConfig, observation: Observation) -> None:
        super().__init__("drivers", namespace=SIM_NAMESPACE)
        self.reports: list[InferenceReport] = []
        self.commands: list[tuple[int, int]] = []
        """The stamp and the arrival time of every command."""
        self.load_time = 0.0
        self._robot = robot
        self._positions = observation.state
        first_command = next(iter(robot.groups.values())).command
        self._states = {
            name: self._create_driver_publisher(JointState, group.state.topic) for name, group in robot.groups.items()
        }
        self._cameras = [
            (
                self._create_driver_publisher(Image, robot.cameras[name].topic),
                create_image_message(image, create_header(0)),
            )
            for name, image in observation.images.items()
        ]
        if observation.goal is not None:
            self.create_publisher(Image, "policy/goal_image", qos.LATCHED).publish(
                create_image_message(observation.goal, create_header(0))
            )
        self.create_subscription(
            get_message(first_command.message_type),
            get_driver_topic(first_command.topic, SIM_NAMESPACE),
            self._on_command,
            9,
        )
        for command in [group.command for group in robot.groups.values()][1:]:
            topic = get_driver_topic(command.topic, SIM_NAMESPACE)
            if command.is_action:
                ActionServer(self, GripperCommand, topic, _execute_goal, result_timeout=2)
            else:
                self.create_subscription(get_message(command.message_type), topic, lambda _: None, 1, raw=True)
        self.create_subscription(
            String,
            INFERENCE_REPORT_TOPIC,
            lambda message: self.reports.append(InferenceReport.model_validate_json(message.data)),
            9,
        )
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        self.arm_client = self.create_client(SetBool, "smoother/arm")
        self.create_timer(1 / _JOINT_RATE, lambda: self._send_states(self._get_time()))
        self.create_timer(1 / robot.fps, self._send_images)

    def _create_driver_publisher(self, message_type: type, topic: str) -> Any:
        return self.create_publisher(message_type, get_driver_topic(topic, SIM_NAMESPACE), 5)

    def _get_time(self) -> int:
        return self.get_clock().now().nanoseconds

    def _send_states(self, now: int) -> None:
        for name, group in self._robot.groups.items():
            positions = self._positions[self._robot.columns[name]] / group.state.factor
            self._states[name].publish(create_joint_state_message(list(group.joints), now, positions))

    def _send_images(self) -> None:
        """With joint states of the same stamp: a real camera's frames come later than those."""
        self._send_states(now := self._get_time())
        for publisher, message in self._cameras:
            message.header = create_header(now)
            publisher.publish(message)

    def _on_command(self, message: Any) -> None:
        self.commands.append((read_time(message.header.stamp), self._get_time()))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        status = find_status(message.status, SIM_NAMESPACE, "policy")
        if status and status.state != "loading":
            self.load_time = self.load_time or time.monotonic()


def _execute_goal(goal: ServerGoalHandle) -> GripperCommand.Result:
    goal.succeed()
    return GripperCommand.Result()


def measure_graph() -> list[Row]:
    return [row for family in reference.ROBOTS for row in _measure_family(family)]


def _measure_family(family: BuiltinFamily) -> list[Row]:
    policy_directory = reference.get_full_size_policy(family)
    robot = load_robot(reference.ROBOTS[family])
    rclpy.init()
    drivers = _DriverNode(robot, reference.get_held_out_observations(family)[0])
    # The robot never follows its commands, and a large bank's rows are not real ones.
    tolerances = {"max_jump": 100.0, "max_tracking_error": 100.0}
    groups = {name: group.model_copy(update=tolerances) for name, group in robot.groups.items()}
    robot_file = policy_directory.with_suffix(".yaml")
    robot_file.write_text(robot.model_copy(update={"groups": groups}).model_dump_json())
    arguments = {"robot": robot_file, "policy": policy_directory, "sim": "true", "simulator": "false"}
    start = time.monotonic()
    with launch_graph("robot.launch.py", arguments, policy_directory.with_suffix(".log")) as launch_process:
        while len(drivers.reports) < 10:
            if time.monotonic() > start + 60:
                raise UnderstudyError(
                    f"The graph made no chunks: {policy_directory.with_suffix('.log').read_text()[-2000:]}"
                )
            rclpy.spin_once(drivers, timeout_sec=0.1)
        drivers.arm_client.call_async(SetBool.Request(data=True))
        executor = EventsExecutor()
        end = time.monotonic() + _SECONDS
        executor.add_node(drivers)
        while time.monotonic() < end:
            executor.spin_once(0.1)
        (node,) = [child for child in psutil.Process(launch_process.pid).children() if child.name() == family]
        log_info(
            f"{family}: loaded {drivers.load_time - start:.1f} s after launch; {node.memory_info().rss / 1e9:.2f} GB"
        )
    rclpy.shutdown()
    stamps, arrivals = np.array(drivers.commands).T
    times = []
    for report in drivers.reports:
        if stamps[0] < (ready_time := report.stamp + to_nanoseconds(report.latency_ms / 1000)) < stamps[-2]:
            # Of two commands so soon after a chunk, the first may have been sent before it arrived.
            first_index, last_index = np.searchsorted(
                stamps, [ready_time, ready_time + to_nanoseconds(0.5 / robot.smoother.rate)]
            )
            times.append(((arrivals[max(first_index, last_index - 1)] - report.stamp) / 1e6, report.inference_ms))
    overhead = np.median(np.subtract(*np.transpose(times)))
    queue_delay = np.median([report.latency_ms - report.inference_ms for report in drivers.reports])
    log_info(f"{family}: {overhead:.1f} ms of overhead beyond inference, at the median of {len(times)} chunks")
    log_info(f"{family}: {queue_delay:.1f} ms passed until inference began")
    percentiles = zip(("median", "p99"), np.percentile(times, [50, 99], axis=0).tolist(), strict=True)
    return [
        Row(f"graph, {family}, {name}", total, inference, "ms", "inference alone")
        for name, (total, inference) in percentiles
    ]
