"""A command type: a driver that takes one JointTrajectoryPoint every period."""

from collections.abc import Sequence
from typing import Any

from policy_core.commands.interface import MessageFactory
from policy_core.commands.setpoints import Setpoints


class TrajectoryPointInterface:
    message_type = "trajectory_msgs/msg/JointTrajectoryPoint"
    mode = "stream"
    is_positional = True

    def encode_message(self, setpoints: Setpoints, create_message: MessageFactory) -> Any:
        return create_message(self.message_type, positions=setpoints.positions[0])

    def decode_message(self, message: Any, joint_names: Sequence[str]) -> Setpoints:
        return Setpoints.from_positions(joint_names, 0, message.positions)
