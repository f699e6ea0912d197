"""The action server of a simulated gripper."""

from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer
from rclpy.action.server import ServerGoalHandle
from rclpy.node import Node
from rosidl_runtime_py.utilities import get_action

from policy_core.robot.schema import JointGroupConfig


def create_gripper_server(
    node: Node, group: JointGroupConfig, action_name: str, on_goal: Callable[[float], float | None]
) -> ActionServer:
    """Serve the action type of `group.command`, and return every result immediately.

    `on_goal` takes the goal's position. It returns the position to report, or None to abort the goal.
    """
    interface = group.command.goal_interface
    action_type = get_action(interface.action_type)
    (joint_name,) = group.joints

    def execute_goal(goal: ServerGoalHandle) -> Any:
        result = action_type.Result()
        target = interface.read_goal(goal.request)
        position = None if target is None else on_goal(target)
        if position is None:
            goal.abort()
        else:
            goal.succeed()
            interface.fill_result(result, joint_name, position)
        return result

    return ActionServer(node, action_type, action_name, execute_goal, result_timeout=2)
