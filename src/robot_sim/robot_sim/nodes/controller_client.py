"""The simulator's connection to one joint_trajectory_controller."""

import numpy as np
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTrajectoryControllerState
from rclpy.action import ActionClient
from rclpy.node import Node

from policy_core.commands.setpoints import Setpoints
from policy_core.robot.schema import SIM_NAMESPACE, JointGroupConfig
from policy_core.stamps import read_time, to_nanoseconds
from policy_ros import qos
from policy_ros.messages import create_trajectory_message
from robot_sim.ros2_control import configure_trajectory_controller
from robot_sim.simulation.controller import ControllerOutput
from robot_sim.simulation.simulation import CONTROL_PERIOD

_CONTROLLER_PERIOD = to_nanoseconds(0.01)
"""At the manager's default update_rate. An output is the position that is due one period after its stamp."""
_GOAL_RETRY_INTERVAL = to_nanoseconds(0.1)


class ControllerClient:
    """Reads the commands that the controller writes to its mock hardware. MuJoCo's state is not fed back to it."""

    def __init__(self, node: Node, group: JointGroupConfig) -> None:
        self.output = ControllerOutput(CONTROL_PERIOD)
        self.node_name = configure_trajectory_controller(group, SIM_NAMESPACE).node_name
        self._group = group
        self._reset_positions: np.ndarray | None = None
        self._next_goal_time = 0
        # An action, because a second publisher on the command topic would prevent arming.
        self._action = ActionClient(node, FollowJointTrajectory, f"{self.node_name}/follow_joint_trajectory")
        topic = f"{self.node_name}/controller_state"
        node.create_subscription(JointTrajectoryControllerState, topic, self._on_state, qos.BEST_EFFORT_QUEUED)

    def reset(self, joint_positions: np.ndarray) -> None:
        """Move the mock hardware to `joint_positions` in one cycle. `output` is empty until they are commanded."""
        self._reset_positions = joint_positions
        self.output.clear()

    def _on_state(self, message: JointTrajectoryControllerState) -> None:
        stamp = read_time(message.header.stamp)
        factor = self._group.command.factor
        positions = np.array(message.output.positions) * factor
        if self._reset_positions is None or np.allclose(positions, self._reset_positions, rtol=0, atol=1e-9):
            self._reset_positions = None
            self.output.add_sample(stamp + _CONTROLLER_PERIOD, positions)
        elif stamp >= self._next_goal_time and self._action.server_is_ready():
            self._next_goal_time = stamp + _GOAL_RETRY_INTERVAL
            names = list(self._group.joints)
            trajectory = create_trajectory_message(
                names, Setpoints.from_positions(names, 0, self._reset_positions / factor)
            )
            self._action.send_goal_async(FollowJointTrajectory.Goal(trajectory=trajectory))
