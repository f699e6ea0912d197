"""`command.type: float_array`, for forward_command_controller."""

from collections.abc import Sequence
from typing import Any

from policy_core.commands.interface import MessageFactory
from policy_core.commands.setpoints import Setpoints


class FloatArrayInterface:
    message_type = "std_msgs/msg/Float64MultiArray"
    mode = "stream"
    is_positional = True

    def encode_message(self, setpoints: Setpoints, create_message: MessageFactory) -> Any:
        return create_message(self.message_type, data=setpoints.positions[0])

    def decode_message(self, message: Any, joint_names: Sequence[str]) -> Setpoints:
        return Setpoints.from_positions(joint_names, 0, message.data)
