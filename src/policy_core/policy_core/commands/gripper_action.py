"""`command.type: gripper_action`, for gripper_action_controller. Goals are recorded as JointState messages."""

from typing import Any

from policy_core.commands.joint_state import JointStateInterface


class GripperActionInterface(JointStateInterface):
    mode = "goal"
    action_type = "control_msgs/action/GripperCommand"

    def fill_goal(self, goal: Any, joint_name: str, position: float, max_effort: float) -> None:
        goal.command.position = position
        goal.command.max_effort = max_effort

    def read_goal(self, goal: Any) -> float | None:
        return goal.command.position

    def fill_result(self, result: Any, joint_name: str, position: float) -> None:
        result.position = position
