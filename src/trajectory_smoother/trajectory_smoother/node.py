"""The only node that commands the robot. It translates between ROS messages and `Smoother`."""

import functools
import gc
import os
import time
from contextlib import suppress

from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, String
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

from policy_core.control.chunk_checks import CHUNK_TOPIC
from policy_core.robot.schema import REPLAY_NAMESPACE, DriverConfig, RobotConfig
from policy_core.robot.topics import HOME_SERVICE, POLICY_SOURCE, SOURCE_TOPIC, WAITING_SOURCE
from policy_core.stamps import to_nanoseconds
from policy_core.status import Condition, StatusCode, format_conditions
from policy_ros import qos
from policy_ros.diagnostics import NodeStatus
from policy_ros.drivers import get_node_name
from policy_ros.messages import create_joint_state_message, read_chunk
from policy_ros.names import (
    ARM_SERVICE,
    COMMANDED_TOPIC,
    FRAME_LOSS_TOPIC,
    POLICY_STATUS_TOPIC,
    SMOOTHER_NODE,
    SMOOTHER_STATE_TOPIC,
)
from policy_ros.robot_node import RobotNode, run_node
from policy_ros.transport import configure_udp_transport
from trajectory_smoother.control.tracker import get_speed_factor
from trajectory_smoother.drivers.publisher import CommandPublisher
from trajectory_smoother.sources.interface import create_sources
from trajectory_smoother.sources.operator_topics import subscribe_operator
from trajectory_smoother.state_machine import STOP_TOPIC, Smoother, SmootherState

_GRAPH_POLL_PERIOD = 0.1
_PRIORITY = 10
"""Under SCHED_FIFO: above inference, and below ros2_control's 50."""
_SHUTDOWN_TIMEOUT = 4.0
"""Seconds. `ros2 launch` sends SIGTERM five seconds after Ctrl-C."""
_EXIT_DELAY = 0.2
"""Seconds. DDS may drop the last command of a process that exits at once."""


class SmootherNode(RobotNode):
    def __init__(self) -> None:
        super().__init__(SMOOTHER_NODE, "smoother", "smoother")
        if self.driver_namespace == REPLAY_NAMESPACE:  # It scores the policy alone.
            self.robot = self.robot.model_copy(update={"operator": None, "sources": {}, "sensors": {}})
        sources = create_sources(self.robot, self)
        is_teleoperation = self.declare_read_only_parameter("teleop", False, "Only an operator drives the robot")
        self._smoother = Smoother(self.robot, self.driver_namespace, sources, has_policy=not is_teleoperation)
        self._command_publishers = {name: self._create_command_publisher(name) for name in self.robot.groups}
        self._state_publisher = self.create_publisher(String, SMOOTHER_STATE_TOPIC, qos.LATCHED)
        self._source_publisher = self.create_publisher(String, SOURCE_TOPIC, qos.LATCHED)
        self._commanded_publisher = self.create_publisher(JointState, COMMANDED_TOPIC, qos.BEST_EFFORT_LATEST)
        self._published_state: SmootherState | None = None
        self._published_source: str | None = None
        self._policy_status: str | None = None
        self._deferred_groups: set[str] = set()
        self._exit_deadline: float | None = None
        self.subscribe_joint_states(self._smoother.joints)
        self.subscribe_sensors(self._on_wrench, self._smoother.forces.sensor_names)
        self.create_subscription(JointTrajectory, CHUNK_TOPIC, self._on_chunk, qos.RELIABLE_LATEST)
        self.create_subscription(String, POLICY_STATUS_TOPIC, self._on_policy_status, qos.LATCHED)
        self.create_subscription(String, FRAME_LOSS_TOPIC, self._on_frame_loss, qos.LATCHED)
        self.subscribe_flag(STOP_TOPIC, self._on_stop)
        if self._smoother.operator:
            subscribe_operator(self, self._smoother.operator)
        self.create_service(SetBool, ARM_SERVICE, self._on_arm)
        self.create_service(Trigger, HOME_SERVICE, self._on_home)
        self._timer = self.create_timer(1 / self.robot.smoother.rate, self._on_tick)
        self.create_timer(_GRAPH_POLL_PERIOD, self._poll_graph, clock=self.steady_clock)
        self._poll_graph()
        self._publish_state()
        gc.freeze()  # a full collection of everything imported would take many periods
        if os.sched_getscheduler(0) != os.SCHED_FIFO:
            message = f"Without real-time priority, load may delay a period. It needs rtprio {_PRIORITY}"
            self.get_logger().warning(message)

    def get_status(self) -> NodeStatus:
        state = self._smoother.state
        if state.is_active:
            message = str(state)
            if self._smoother.active_source == WAITING_SOURCE:
                reason = format_conditions(self._smoother.policy_conditions)
                message += "; waiting for the operator" + (f": {reason}" if reason else "")
            elif state is SmootherState.ARMED and self._smoother.active_source != POLICY_SOURCE:
                message += f"; {self._smoother.active_source} has control"
            if (factor := get_speed_factor(self._smoother.clocks)) != 1:
                message += f", at the controller's speed scaling of {factor:.2f}"
            return NodeStatus(state, message)
        conditions = self._smoother.get_conditions(self.get_time())
        if fault := self._smoother.fault:
            message = f"fault: {fault.message}. Stopped until re-armed"
            if other_messages := format_conditions(condition for condition in conditions if condition != fault):
                message += f"; now: {other_messages}"
            return NodeStatus(state, message, conditions, fault)
        if conditions:
            return NodeStatus(state, f"disarmed, waiting: {format_conditions(conditions)}", conditions)
        command = f"ros2 service call {self.resolve_service_name(ARM_SERVICE)} std_srvs/srv/SetBool 'data: true'"
        return NodeStatus(state, f"disarmed and ready. To move: {command}")

    def reconfigure(self, robot: RobotConfig) -> None:
        self._smoother.reconfigure(robot.select_drivers(self.drivers))
        self._timer.timer_period_ns = to_nanoseconds(1 / robot.smoother.rate)

    def set_drivers(self, drivers: dict[str, DriverConfig]) -> None:
        if not self._smoother.is_idle:
            return
        super().set_drivers(drivers)
        self.reconfigure(self.robot)
        for name, driver in drivers.items():
            if driver != self._command_publishers[name].group.drivers[0]:
                self._command_publishers[name].close()
                self._command_publishers[name] = self._create_command_publisher(name)
        self._poll_graph()

    def poll_shutdown(self) -> bool:
        self._exit_deadline = self._exit_deadline or time.monotonic() + _SHUTDOWN_TIMEOUT
        self._smoother.stop_motion()
        if not self._smoother.is_moving:
            self._exit_deadline = min(self._exit_deadline, time.monotonic() + _EXIT_DELAY)
        return time.monotonic() > self._exit_deadline

    def destroy_node(self) -> None:
        for publisher in self._command_publishers.values():
            publisher.close()
        super().destroy_node()

    def _create_command_publisher(self, name: str) -> CommandPublisher:
        return CommandPublisher(self, self._smoother, name, functools.partial(self._on_controller_state, name))

    def _poll_graph(self) -> None:
        self._smoother.driver_conditions = [
            condition for publisher in self._command_publishers.values() for condition in publisher.poll_conditions()
        ]
        self._poll_policy()

    def _poll_policy(self) -> None:
        if not self._smoother.has_policy:
            return
        conditions = []
        publishers = self.get_publishers_info_by_topic(self.resolve_topic_name(CHUNK_TOPIC))
        if len(publishers) != 1:
            message = f"{CHUNK_TOPIC} needs one publisher and has {', '.join(map(get_node_name, publishers)) or 'none'}"
            conditions.append(Condition(StatusCode.CHUNK_PUBLISHER_COUNT, CHUNK_TOPIC, message))
        status = self._policy_status
        if status is None and self.count_publishers(self.resolve_topic_name(POLICY_STATUS_TOPIC)):
            status = "the policy is starting"
        if status:
            conditions.append(Condition(StatusCode.POLICY_NOT_READY, POLICY_STATUS_TOPIC, status))
        self._smoother.policy_conditions = conditions

    def _request_state(self, state: SmootherState, error_prefix: str) -> tuple[bool, str]:
        """Returns a service response's `success` and `message`."""
        self._poll_graph()
        conditions = self._smoother.enter_state(state, self.get_time())
        self._publish_state()
        if conditions:
            return False, f"{error_prefix}: {format_conditions(conditions)}"
        return True, self.get_status().message

    def _on_arm(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if request.data:
            response.success, response.message = self._request_state(SmootherState.ARMED, "cannot arm")
        else:
            self._smoother.stop_motion()
            self._publish_state()
            response.success = True
            response.message = self.get_status().message
        return response

    def _on_home(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = self._request_state(SmootherState.HOMING, "cannot go home")
        return response

    def _on_wrench(self, name: str, message: object) -> None:
        self._smoother.receive_wrench(name, message, self.get_time())

    def _on_stop(self, message: Bool) -> None:
        self._smoother.set_stop_input(message.data)

    def _on_policy_status(self, message: String) -> None:
        self._policy_status = message.data
        self._poll_policy()

    def _on_frame_loss(self, message: String) -> None:
        condition = Condition(StatusCode.FRAMES_LOST, FRAME_LOSS_TOPIC, message.data)
        self._smoother.camera_conditions = [condition] if message.data else []

    def _on_chunk(self, message: JointTrajectory) -> None:
        if self._smoother.active_source != POLICY_SOURCE:
            return
        self._poll_policy()
        self._smoother.receive_chunk(message.joint_names, read_chunk(message), self.get_time())
        # A trajectory or a goal can be replaced at any time. A driver of streamed positions may need an even period.
        if all(group.command.interface.mode != "stream" for group in self._smoother.robot.groups.values()):
            self._on_tick()
            self._timer.reset()

    def _on_controller_state(self, name: str) -> None:
        period = 1 / self.robot.smoother.rate
        if name in self._deferred_groups and self._smoother.clocks[name].is_ready(self.get_time(), period):
            self._deferred_groups.remove(name)
            self._send_commands([name])

    def _on_tick(self) -> None:
        # A controller that has not started the last trajectory gets the next one as soon as it has. A scaled one always
        # gets it right after its cycle, so that the latency is constant.
        clocks = self._smoother.clocks
        self._deferred_groups = {
            name for name, clock in clocks.items() if clock.is_pending or 0 < clock.speed_factor < 1
        }
        self._send_commands([name for name in clocks if name not in self._deferred_groups])

    def _send_commands(self, groups: list[str]) -> None:
        if not self._smoother.is_idle and any(publisher.has_changed for publisher in self._command_publishers.values()):
            self._poll_graph()
        now = self.get_time()
        setpoints_by_group = self._smoother.compute_setpoints(now, groups)
        for name, setpoints in setpoints_by_group.items():
            self._command_publishers[name].publish_setpoints(setpoints)
        if setpoints_by_group and self._commanded_publisher.get_subscription_count():
            positions = self._smoother.get_positions(now)
            self._commanded_publisher.publish(create_joint_state_message(self.robot.joint_names, now, positions))
        self._publish_state()

    def _publish_state(self) -> None:
        """Publish the state and the active source, if they have changed."""
        state = self._smoother.state
        source = self._smoother.driving_source
        if state is self._published_state and source == self._published_source:
            return
        if state is not self._published_state:
            self._state_publisher.publish(String(data=state.value))
        if source != self._published_source:
            self._source_publisher.publish(String(data=source))
            self.metrics["control"] = source or "none"
        if self._published_state:
            self.publish_diagnostics()
        self._published_state = state
        self._published_source = source


def main() -> None:
    # Before ROS starts, so that the DDS threads that a tick waits for inherit the priority.
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
    try:
        with configure_udp_transport(receives_frames=False):
            run_node(SmootherNode)
    finally:
        gc.unfreeze()
