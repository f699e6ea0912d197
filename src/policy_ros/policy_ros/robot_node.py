"""The nodes' base class: the robot file, its settings as parameters, diagnostics, and a clean exit."""

import functools
import os
import signal
import sys
from collections.abc import Callable, Collection
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from policy_core.cli.console import escape_control_characters
from policy_core.errors import UnderstudyError
from policy_core.files.documents import validate_document
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import DriverConfig, RobotConfig, get_driver_topic
from policy_core.robot.topics import select_message_type
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.stamps import read_time
from policy_ros import qos
from policy_ros.diagnostics import OK, WARN, NodeStatus, encode_status
from policy_ros.drivers import find_drivers
from policy_ros.messages import create_header, import_message_type


class RobotNode(Node):
    def __init__(self, name: str, role: str, section: str = "") -> None:
        """`role` identifies the node in diagnostics. The robot file's settings under `section` become parameters."""
        super().__init__(name)
        robot_name = self.declare_read_only_parameter("robot", "", "A built-in robot's name, or a robot file")
        self.robot: RobotConfig = load_robot(robot_name)
        self.driver_namespace = self.declare_read_only_parameter("driver_namespace", "", "Prefix of every driver topic")
        self.metrics: dict[str, object] = {}
        """Published in diagnostics."""
        self.is_done = False
        """Ends the node as Ctrl-C does."""
        self.drivers: dict[str, DriverConfig] = {}
        """The driver in use, for every group with alternatives that has one."""
        self._role = role
        self._section = section
        self._logged_template = ""
        self._published_values: list[tuple[str, str]] = []
        self._joint_tracker: JointTracker | None = None
        if section:
            self.robot = self._apply_parameters(self._declare_section_parameters())
            self.add_on_set_parameters_callback(self._on_parameters)
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(1.0, self.publish_diagnostics, clock=self.steady_clock)
        self.create_timer(0.2, self._publish_changed_status, clock=self.steady_clock)
        if any(group.alternatives for group in self.robot.groups.values()):
            self.create_timer(0.2, self._update_drivers, clock=self.steady_clock)

    def declare_read_only_parameter[Value](self, name: str, default: Value, description: str) -> Value:
        return self.declare_parameter(name, default, ParameterDescriptor(description=description, read_only=True)).value

    def get_time(self) -> int:
        """The node's clock, in nanoseconds."""
        return self.get_clock().now().nanoseconds

    def subscribe_joint_states(
        self, joints: JointTracker, on_update: Callable[[], None] | None = None
    ) -> list[Subscription]:
        """Feed `joints` from the drivers in use, and call `on_update` after every message."""

        def on_message(topic: str, message: JointState) -> None:
            joints.update_state(topic, message.name, message.position, read_time(message.header.stamp), self.get_time())
            if on_update:
                on_update()

        self._joint_tracker = joints
        joints.set_robot(self.robot.select_drivers(self.drivers))
        return [
            self.create_subscription(JointState, topic, functools.partial(on_message, topic), qos.BEST_EFFORT_QUEUED)
            for topic in joints.all_topics
        ]

    def subscribe_sensors(self, on_message: Callable[[str, Any], None], names: Collection[str]) -> list[Subscription]:
        """Call `on_message` with the name and the message of the robot file's `sensors` that have `names`."""
        return [
            self.create_subscription(
                import_message_type(select_message_type(sensor.message_types, self.robot.sensors[name].topic)),
                get_driver_topic(self.robot.sensors[name].topic, self.driver_namespace),
                functools.partial(on_message, name),
                qos.BEST_EFFORT_QUEUED,
            )
            for name, sensor in self.robot.create_sensors().items()
            if name in names
        ]

    def subscribe_flag(self, topic: str, on_message: Callable[[Bool], None]) -> None:
        """Receive from a publisher of any quality of service. A message may be received several times."""
        # No single profile matches a best-effort publisher, keeps every reliable message, and receives a latched one.
        for profile in qos.BEST_EFFORT_QUEUED, 10, qos.LATCHED:
            no_warnings = SubscriptionEventCallbacks(use_default_callbacks=False)
            self.create_subscription(Bool, topic, on_message, profile, event_callbacks=no_warnings)

    def get_status(self) -> NodeStatus:
        raise NotImplementedError

    def set_drivers(self, drivers: dict[str, DriverConfig]) -> None:
        """Called when the graph shows other drivers than `self.drivers`."""
        self.drivers = drivers
        if self._joint_tracker:
            self._joint_tracker.set_robot(self.robot.select_drivers(drivers))

    def reconfigure(self, robot: RobotConfig) -> None:
        """Apply settings that were changed while running, or raise `UnderstudyError`."""
        raise NotImplementedError

    def poll_shutdown(self) -> bool:
        """Called repeatedly after Ctrl-C, with the node still spinning, until it returns True."""
        return True

    def publish_diagnostics(self, status: NodeStatus | None = None) -> None:
        """Publish `status`, by default the current one, and log it if it has changed."""
        status = status or self.get_status()
        self._published_values = status.values
        message = encode_status(status, self.get_fully_qualified_name(), self._role, self.metrics)
        message.hardware_id = self.robot.name
        self._diagnostics_publisher.publish(DiagnosticArray(header=create_header(self.get_time()), status=[message]))
        # A message in which only a number changes, such as a clock offset, is not logged again.
        if (template := "".join(char for char in status.message if not char.isdigit())) != self._logged_template:
            self._logged_template = template
            logger = self.get_logger()
            text = escape_control_characters(status.message)
            # rclpy allows only one severity per call site.
            if message.level == OK:
                logger.info(text)
            elif message.level == WARN:
                logger.warning(text)
            else:
                logger.error(text)

    def _publish_changed_status(self) -> None:
        if (status := self.get_status()).values != self._published_values:
            self.publish_diagnostics(status)

    def _update_drivers(self) -> None:
        if self._joint_tracker:
            drivers = self.drivers | find_drivers(self, self.robot, self.driver_namespace)
            if drivers != self.drivers:
                self.set_drivers(drivers)

    def _declare_section_parameters(self) -> list[Parameter]:
        settings = getattr(self.robot, self._section)
        return [
            self.declare_parameter(
                field.alias or name,
                getattr(settings, name),
                ParameterDescriptor(description=field.description, dynamic_typing=True),
            )
            for name, field in type(settings).model_fields.items()
        ]

    def _apply_parameters(self, parameters: list[Parameter]) -> RobotConfig:
        """A copy of `self.robot` with the values of `parameters` in the node's section."""
        settings = getattr(self.robot, self._section)
        content = settings.model_dump()
        content |= {parameter.name: parameter.value for parameter in parameters if parameter.name in content}
        return self.robot.model_copy(update={self._section: validate_document(type(settings), content, "parameter")})

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            robot = self._apply_parameters(parameters)
            if getattr(robot, self._section) != getattr(self.robot, self._section):
                self.reconfigure(robot)
                self.robot = robot
        except UnderstudyError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def spin_node(node: Node, is_finished: Callable[[], bool]) -> None:
    """Run the callbacks of `node` until `is_finished` returns True, and then destroy it."""
    executor = EventsExecutor()
    executor.add_node(node)
    while not is_finished():
        executor.spin_once(timeout_sec=0.1)
    node.destroy_node()


def run_node(create_node: Callable[[], RobotNode]) -> None:
    """Spin a node until SIGINT, SIGTERM, SIGHUP or the exit of its parent, such as a killed `ros2 launch`.

    The ROS context stays valid until `poll_shutdown` returns True, so that the smoother can brake.
    """
    received_signals: list[int] = []
    parent_pid = os.getppid()
    has_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for signal_number in [signal.SIGINT, signal.SIGTERM, *([] if has_nohup else [signal.SIGHUP])]:
        signal.signal(signal_number, lambda signal_number, _: received_signals.append(signal_number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = create_node()

        def is_finished() -> bool:
            is_stopping = bool(received_signals) or node.is_done or os.getppid() != parent_pid
            return is_stopping and node.poll_shutdown()

        spin_node(node, is_finished)
    except (UnderstudyError, OSError) as error:
        sys.exit(escape_control_characters(f"Error: {error}"))
    finally:
        rclpy.shutdown()
