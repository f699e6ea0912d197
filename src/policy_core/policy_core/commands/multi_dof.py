"""`command.type: multi_dof`, for pid_controller."""

from collections.abc import Sequence
from typing import Any

from policy_core.commands.interface import MessageFactory
from policy_core.commands.setpoints import Setpoints


class MultiDofInterface:
    message_type = "control_msgs/msg/MultiDOFCommand"
    mode = "stream"
    is_positional = True

    def encode_message(self, setpoints: Setpoints, create_message: MessageFactory) -> Any:
        return create_message(self.message_type, dof_names=list(setpoints.names), values=setpoints.positions[0])

    def decode_message(self, message: Any, joint_names: Sequence[str]) -> Setpoints:
        return Setpoints.from_positions(message.dof_names or joint_names, 0, message.values)
