"""`command.type: joint_state`, for drivers that take named positions."""

from collections.abc import Sequence
from typing import Any

from policy_core.commands.interface import MessageFactory, encode_header
from policy_core.commands.setpoints import Setpoints
from policy_core.stamps import read_time


class JointStateInterface:
    message_type = "sensor_msgs/msg/JointState"
    mode = "stream"
    is_positional = False

    def encode_message(self, setpoints: Setpoints, create_message: MessageFactory) -> Any:
        header = encode_header(setpoints.stamp, create_message)
        names = list(setpoints.names)
        return create_message(self.message_type, header=header, name=names, position=setpoints.positions[0])

    def decode_message(self, message: Any, joint_names: Sequence[str]) -> Setpoints:
        return Setpoints.from_positions(message.name, read_time(message.header.stamp), message.position)
