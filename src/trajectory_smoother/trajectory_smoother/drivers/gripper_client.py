"""Sends goals to a gripper's action server, and checks their results."""

import functools
from collections.abc import Callable

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from rclpy.task import Future
from rosidl_runtime_py.utilities import get_action

from policy_core.errors import UnderstudyError
from policy_core.robot.schema import JointGroupConfig, get_driver_topic
from policy_core.status import Condition, StatusCode
from policy_ros.robot_node import RobotNode


class GripperClient:
    def __init__(self, node: RobotNode, group: JointGroupConfig, on_fault: Callable[[Condition], None]) -> None:
        self._group = group
        self._on_fault = on_fault
        self._name = node.resolve_topic_name(get_driver_topic(group.command.topic, node.driver_namespace))
        self._interface = group.command.goal_interface
        try:
            self._action_type = get_action(self._interface.action_type)
        except (ImportError, AttributeError, ValueError):
            raise UnderstudyError(f"the action type {self._interface.action_type} is not installed") from None
        self._client = ActionClient(node, self._action_type, self._name)
        self._node = node
        self._goal_count = 0

    def poll_conditions(self) -> list[Condition]:
        # In the graph, a server matches a client of any action type. Only its feedback's type identifies it.
        types = {endpoint.topic_type for endpoint in self._node.get_publishers_info_by_topic(self._feedback_topic)}
        types = {name.removesuffix("_FeedbackMessage") for name in types}
        if types - {self._interface.action_type}:
            message = f"{self._name} serves {', '.join(sorted(types))}; check command.type"
            return [Condition(StatusCode.DRIVER_MISMATCH, self._name, message)]
        if not self._client.server_is_ready():
            return [Condition(StatusCode.DRIVER_UNAVAILABLE, self._name, f"no action server on {self._name}")]
        return []

    def send_goal(self, position: float) -> None:
        """`position` is in the driver's units."""
        goal = self._action_type.Goal()
        (joint_name,) = self._group.joints
        self._interface.fill_goal(goal, joint_name, position, self._group.command.max_effort)
        self._goal_count += 1
        self._client.send_goal_async(goal).add_done_callback(functools.partial(self._on_response, self._goal_count))

    def close(self) -> None:
        self._client.destroy()

    @property
    def _feedback_topic(self) -> str:
        return f"{self._name}/_action/feedback"

    def _on_response(self, goal_id: int, future: Future) -> None:
        if future.result().accepted:
            future.result().get_result_async().add_done_callback(functools.partial(self._on_result, goal_id))
        else:
            self._on_fault(Condition(StatusCode.GOAL_REJECTED, self._name, f"{self._name} rejected a goal"))

    def _on_result(self, goal_id: int, future: Future) -> None:
        """A server cancels or aborts a goal that a newer one replaces, and can abort one that stalls on an object."""
        response = future.result()
        has_failed = response.status in (GoalStatus.STATUS_ABORTED, GoalStatus.STATUS_CANCELED)
        if has_failed and goal_id == self._goal_count and not getattr(response.result, "stalled", False):
            message = f"{self._name} accepted a goal and failed it without stalling"
            self._on_fault(Condition(StatusCode.GOAL_FAILED, self._name, message))
