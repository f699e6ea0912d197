"""`command.type: parallel_gripper_action`, for parallel_gripper_controller. Goals are recorded as JointState."""

from typing import Any

from policy_core.commands.joint_state import JointStateInterface


class ParallelGripperActionInterface(JointStateInterface):
    mode = "goal"
    action_type = "control_msgs/action/ParallelGripperCommand"

    def fill_goal(self, goal: Any, joint_name: str, position: float, max_effort: float) -> None:
        goal.command.name = [joint_name]
        goal.command.position = [position]
        goal.command.effort = [max_effort] if max_effort else []  # the controller then uses its default

    def read_goal(self, goal: Any) -> float | None:
        return goal.command.position[0] if len(goal.command.position) == 1 else None

    def fill_result(self, result: Any, joint_name: str, position: float) -> None:
        result.state.name = [joint_name]
        result.state.position = [position]
