"""Measures a robot's topics for `check`, and collects the smoother's conditions."""

import difflib
import functools
import time
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile

from policy_core.control.chunk_checks import CHUNK_TOPIC, check_chunk_path, validate_chunk
from policy_core.errors import UnderstudyError
from policy_core.robot.checks import check_position_limits, check_robot_file
from policy_core.robot.schema import CommandConfig, RobotConfig, get_driver_topic
from policy_core.robot.topics import select_message_type
from policy_core.sensors.interface import Sensor, create_sensor, decode_vector
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.sensors.watchdog import StreamWatchdog
from policy_core.stamps import SECOND, read_header_stamp
from policy_core.status import ConditionError, StatusCode
from policy_models.metadata import NO_DETECTOR_MESSAGE
from policy_ros.diagnostics import NodeStatus, find_status
from policy_ros.drivers import find_drivers, find_subscribers, has_receiver
from policy_ros.endpoints import check_publishers, check_subscribers, find_publishers, match_reliability
from policy_ros.frame_loss import FrameLossMonitor
from policy_ros.messages import import_message_type, read_chunk
from policy_ros.names import SMOOTHER_NODE


@dataclass
class _InputTopic:
    topic: str
    message_types: tuple[str, ...]
    timeout: float
    """Seconds."""
    min_rate: float
    """Hertz."""
    sensor: Sensor | None = None
    """Validates the readings of an entry of the robot file's `sensors`."""
    qos: str = ""
    error: str = ""
    arrivals: list[tuple[int, int]] = field(default_factory=list)
    """Every message's stamp and receive time, in nanoseconds."""

    def create_row(self, now: int) -> dict[str, Any]:
        watchdog = StreamWatchdog(self.topic, self.timeout, "it")
        stamps = [stamp for stamp, receive_time in self.arrivals if watchdog.accept_message(stamp, receive_time)]
        ages = [receive_time - stamp for stamp, receive_time in self.arrivals]
        condition = watchdog.get_condition(now)
        return {
            "topic": self.topic,
            "hz": round((len(stamps) - 1) * SECOND / (stamps[-1] - stamps[0]), 1) if len(stamps) > 1 else None,
            "age_ms": round(float(np.median(ages)) / 1e6, 1) if ages else None,
            "qos": self.qos,
            "problem": self.error or (condition.message if condition else ""),
        }


def _format_qos(endpoints: list[Any]) -> str:
    profiles = [endpoint.qos_profile for endpoint in endpoints]
    return "; ".join(sorted({f"{profile.reliability.name}, {profile.durability.name}" for profile in profiles})).lower()


class TopicCheckerNode(Node):
    def __init__(self, robot: RobotConfig, namespace: str, driver_namespace: str, use_sim_time: bool) -> None:
        super().__init__(
            "check", namespace=namespace, parameter_overrides=[Parameter("use_sim_time", value=use_sim_time)]
        )
        self._robot = robot
        self._driver_namespace = driver_namespace
        self._joints = JointTracker(robot, driver_namespace)
        self._policy_status: NodeStatus | None = None
        self._smoother_status: NodeStatus | None = None
        self._chunk_warnings: dict[tuple[StatusCode, str], str] = {}
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        self._executor = EventsExecutor()  # the default executor is too slow for high-rate joint states
        self._executor.add_node(self)

    def check_topics(self, duration: float, transport_error: str) -> dict[str, Any]:
        """Measure for `duration` seconds. Returns the JSON result: one row per topic, the problems and the warnings."""
        camera_topics = [self._resolve_driver_topic(camera.topic) for camera in self._robot.cameras.values()]
        with closing(FrameLossMonitor(camera_topics, transport_error)) as frame_loss:
            inputs = self._discover_inputs()
            for input_topic in inputs:
                self._subscribe_input(input_topic)
            self._spin_for(duration)
            while frame_loss.is_measuring:
                self._spin_for(0.1)
            conditions = list(frame_loss.conditions)
        now = self._get_time()
        rows = [input_topic.create_row(now) for input_topic in inputs]
        warnings = [
            f"{input_topic.topic}: {row['hz']} Hz is slow; it should be {input_topic.min_rate:g} Hz or more"
            for input_topic, row in zip(inputs, rows, strict=True)
            if row["hz"] and row["hz"] < input_topic.min_rate
        ]
        rows += [self._create_command_row(group.command) for group in self._robot.groups.values()]
        conditions += check_robot_file(self._robot, is_real=not self._driver_namespace)
        joint_conditions = self._joints.get_conditions(now)
        conditions += [condition for condition in joint_conditions if condition.code is StatusCode.JOINT_MISSING]
        conditions += check_position_limits(self._robot, self._joints.get_positions(now))
        errors = [f"{row['topic']}: {row['problem']}" for row in rows if row["problem"]]
        errors += dict.fromkeys(condition.message for condition in conditions)
        if not (status := self._smoother_status):
            errors.append("the smoother is not running")
        elif status.conditions:
            errors.append(f"the smoother cannot be armed: {status.message}")
        elif status.fault:
            warnings.append(f"the smoother last stopped because {status.fault.message}")
        if self._policy_status and NO_DETECTOR_MESSAGE in self._policy_status.message:
            warnings.append(f"the policy runs, but {NO_DETECTOR_MESSAGE}")
        return {"topics": rows, "problems": errors, "warnings": [*warnings, *self._chunk_warnings.values()]}

    def _discover_inputs(self) -> list[_InputTopic]:
        self._spin_for(1.5)  # a node that missed this node's announcement repeats its announcement within 3 s
        deadline = time.monotonic() + 3
        while True:
            robot = self._robot.select_drivers(find_drivers(self, self._robot, self._driver_namespace))
            inputs = self._list_inputs(robot)
            if time.monotonic() > deadline or all(self._find_publishers(input_topic)[1] for input_topic in inputs):
                self._robot = robot
                self._joints.set_robot(robot)
                return inputs
            self._spin_for(0.1)

    def _list_inputs(self, robot: RobotConfig) -> list[_InputTopic]:
        timeouts = robot.timeouts
        inputs = [
            _InputTopic(topic, ("sensor_msgs/msg/JointState",), timeouts.joint_state, 2 / timeouts.joint_state)
            for topic in dict.fromkeys(JointTracker(robot, self._driver_namespace).topics.values())
        ]
        min_frame_rate = 0.8 * min(robot.fps, robot.policy.max_rate)
        for name, camera in robot.cameras.items():
            topic = get_driver_topic(camera.topic, self._driver_namespace)
            inputs.append(
                _InputTopic(topic, create_sensor("color", name).message_types, timeouts.camera, min_frame_rate)
            )
        for name, sensor in robot.create_sensors().items():
            config = robot.sensors[name]
            topic = get_driver_topic(config.topic, self._driver_namespace)
            message_types = (select_message_type(sensor.message_types, topic),)
            inputs.append(_InputTopic(topic, message_types, config.timeout, 2 / config.timeout, sensor))
        chunk_types = ("trajectory_msgs/msg/JointTrajectory",)
        return [*inputs, _InputTopic(CHUNK_TOPIC, chunk_types, timeouts.camera + timeouts.chunk, 2 / timeouts.chunk)]

    def _get_time(self) -> int:
        return self.get_clock().now().nanoseconds

    def _resolve_driver_topic(self, topic: str) -> str:
        return self.resolve_topic_name(get_driver_topic(topic, self._driver_namespace))

    def _spin_for(self, duration: float) -> None:
        deadline = time.monotonic() + duration
        while time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.05)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self._smoother_status = find_status(message.status, self.get_namespace(), "smoother") or self._smoother_status
        self._policy_status = find_status(message.status, self.get_namespace(), "policy") or self._policy_status

    def _find_publishers(self, input_topic: _InputTopic) -> tuple[str, list[Any]]:
        return find_publishers(self, self.resolve_topic_name(input_topic.topic), input_topic.message_types)

    def _subscribe_input(self, input_topic: _InputTopic) -> None:
        topic, publishers = self._find_publishers(input_topic)
        input_topic.qos = _format_qos(publishers)
        if not publishers:
            input_topic.error = "no publisher" + self._suggest_topic(topic, input_topic.message_types)
        elif (message_type := publishers[0].topic_type) not in input_topic.message_types:
            input_topic.error = f"it carries {message_type}, not {input_topic.message_types[0]}"
        else:
            profile = QoSProfile(depth=10, reliability=match_reliability(publishers))
            on_message = functools.partial(self._on_message, input_topic)
            self.create_subscription(import_message_type(message_type), topic, on_message, profile)

    def _on_message(self, input_topic: _InputTopic, message: Any) -> None:
        now = self._get_time()
        stamp = read_header_stamp(message) or now
        input_topic.arrivals.append((stamp, now))
        if input_topic.sensor:
            try:
                decode_vector(input_topic.sensor, message)
            except UnderstudyError as error:
                input_topic.error = f"it is unusable: {error}"
        elif input_topic.topic == CHUNK_TOPIC:
            self._check_chunk(message, now)
        elif input_topic.topic in self._joints.topics.values():
            self._joints.update_state(input_topic.topic, message.name, message.position, stamp, now)

    def _check_chunk(self, message: Any, now: int) -> None:
        """Apply the checks that the smoother applies to the first chunk after arming."""
        if self._joints.get_conditions(now) or (self._smoother_status and self._smoother_status.state == "armed"):
            return
        try:
            chunk = validate_chunk(self._robot, message.joint_names, read_chunk(message), now)
            position_range = np.array([self._joints.get_positions(now)] * 2)
            check_chunk_path(self._robot, chunk.scale_speed(self._robot.smoother.speed), position_range, now)
        except ConditionError as error:
            self._chunk_warnings[error.condition.code, error.condition.subject] = f"arming now would fault: {error}"

    def _suggest_topic(self, topic: str, message_types: tuple[str, ...]) -> str:
        """A message suffix that names a similar topic of one of `message_types`; empty if there is none."""
        candidates = [
            name
            for name, types in self.get_topic_names_and_types()
            if name != topic and set(types) & set(message_types)
        ]
        matches = difflib.get_close_matches(topic, candidates, 1, 0.7)
        return f"; did you mean {matches[0]}?" if matches else ""

    def _create_command_row(self, command: CommandConfig) -> dict[str, Any]:
        topic = self._resolve_driver_topic(command.topic)
        row = {"topic": topic, "hz": None, "age_ms": None}
        if command.is_action:
            has_server = has_receiver(self, command, self._driver_namespace)
            return row | {"qos": "action", "problem": "" if has_server else "no action server"}
        subscribers = find_subscribers(self, topic)
        smoother_name = f"{self.get_namespace().rstrip('/')}/{SMOOTHER_NODE}"
        condition = check_subscribers(subscribers, topic, command)
        condition = condition or check_publishers(self, topic, command, self._robot, smoother_name)
        error = condition.message if condition else ""
        if not subscribers:
            error += self._suggest_topic(topic, (command.message_type,))
        return row | {"qos": _format_qos(subscribers), "problem": error}
