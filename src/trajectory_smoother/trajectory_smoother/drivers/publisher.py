"""Sends one group's commands to its driver, and monitors that driver."""

from collections.abc import Callable

from policy_core.commands.setpoints import Setpoints
from policy_core.robot.schema import REPLAY_NAMESPACE, get_driver_topic
from policy_core.status import Condition
from policy_ros import qos
from policy_ros.messages import create_message, import_message_type
from policy_ros.robot_node import RobotNode
from trajectory_smoother.control.controller_clock import ControllerClock
from trajectory_smoother.drivers.controller_query import ControllerQuery
from trajectory_smoother.drivers.controller_state import ControllerStateReader
from trajectory_smoother.drivers.endpoint_monitor import EndpointMonitor
from trajectory_smoother.drivers.gripper_client import GripperClient
from trajectory_smoother.drivers.holder_process import HolderProcess
from trajectory_smoother.state_machine import Smoother


class CommandPublisher:
    def __init__(self, node: RobotNode, smoother: Smoother, name: str, on_controller_state: Callable[[], None]) -> None:
        """Connect the group `name` of `smoother.robot`. In a replay it only publishes: a bag has no driver."""
        robot = smoother.robot
        command = robot.groups[name].command
        self.group = robot.groups[name]
        self._node = node
        self._smoother = smoother
        self._interface = command.interface
        topic = get_driver_topic(command.recorded_topic, node.driver_namespace)
        self._publisher = node.create_publisher(import_message_type(command.message_type), topic, qos.RELIABLE_LATEST)
        self._endpoints: EndpointMonitor | None = None
        self._gripper: GripperClient | None = None
        self._query: ControllerQuery | None = None
        self._state_reader: ControllerStateReader | None = None
        self._holder: HolderProcess | None = None
        smoother.clocks[name] = ControllerClock()
        if node.driver_namespace == REPLAY_NAMESPACE:
            return
        absolute_topic = self._publisher.topic_name
        self._endpoints = EndpointMonitor(node, self._publisher, robot, command)
        if command.is_action:
            self._gripper = GripperClient(node, self.group, smoother.stop_motion)
        elif command.after_stop == "hold":
            self._holder = HolderProcess(node, robot, name)
        if self._interface.is_positional:
            self._query = ControllerQuery(node, self.group, absolute_topic)
        if command.is_trajectory:
            self._state_reader = ControllerStateReader(node, smoother, name, absolute_topic, on_controller_state)

    @property
    def has_changed(self) -> bool:
        """A cheap test of whether `poll_conditions` should be called early."""
        return bool(self._endpoints and self._endpoints.has_changed)

    def poll_conditions(self) -> list[Condition]:
        """Query the ROS graph for what prevents this group from moving."""
        if not self._endpoints:
            return []
        is_idle = self._smoother.is_idle
        conditions = self._endpoints.poll_conditions(is_idle)
        if self._gripper:
            conditions += self._gripper.poll_conditions()
        if self._query:
            conditions += self._query.poll_conditions(self._endpoints.subscribers)
        if self._state_reader:
            conditions += self._state_reader.poll_conditions()
        if self._holder:
            conditions += self._holder.poll_conditions(is_idle)
        return conditions

    def publish_setpoints(self, setpoints: Setpoints) -> None:
        if self._endpoints and self._endpoints.has_lost_driver:
            return  # to a restarted driver, the rest of a braking motion would be a step
        if self._holder:
            self._holder.record_command(setpoints)
        self._publisher.publish(self._interface.encode_message(setpoints, create_message))
        if self._gripper:
            self._gripper.send_goal(float(setpoints.positions[0, 0]))

    def close(self) -> None:
        for component in filter(None, [self._gripper, self._query, self._state_reader, self._holder]):
            component.close()
        self._node.destroy_publisher(self._publisher)
