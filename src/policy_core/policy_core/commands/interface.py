"""The extension point `understudy.commands`: how `Setpoints` are encoded for one type of driver."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from policy_core.commands.setpoints import Setpoints
from policy_core.stamps import SECOND


class MessageFactory(Protocol):
    def __call__(self, message_type: str, /, **fields: Any) -> Any:
        """Create an rclpy or a rosbags message, such as `std_msgs/msg/Header`. Omitted fields get their defaults.

        A `float64[]` field takes a NumPy array.
        """


class CommandInterface(Protocol):
    """The entry point is a class with this interface, whose constructor takes no arguments."""

    @property
    def message_type(self) -> str:
        """Such as `sensor_msgs/msg/JointState`. In mode `goal`, the type in which goals are recorded."""

    @property
    def mode(self) -> Literal["trajectory", "stream", "goal"]:
        """`trajectory`: timed points that end at rest. `stream`: one position every period. `goal`: action goals."""

    @property
    def is_positional(self) -> bool:
        """Whether the driver matches values to joints by index, not by name."""

    def encode_message(self, setpoints: Setpoints, create_message: MessageFactory) -> Any: ...

    def decode_message(self, message: Any, joint_names: Sequence[str]) -> Setpoints:
        """`message` is from rclpy or from a bag. `joint_names`, the group's, apply if the message has no names."""


class GoalInterface(CommandInterface, Protocol):
    """The additional members of a `CommandInterface` in mode `goal`, which drives one joint."""

    @property
    def action_type(self) -> str:
        """Such as `control_msgs/action/GripperCommand`."""

    def fill_goal(self, goal: Any, joint_name: str, position: float, max_effort: float) -> None:
        """Set the fields of the action's `goal`. A `max_effort` of 0 selects the driver's default."""

    def read_goal(self, goal: Any) -> float | None:
        """The position in `goal`; None unless it has exactly one."""

    def fill_result(self, result: Any, joint_name: str, position: float) -> None:
        """Set the fields of the action's `result`, for the simulated driver."""


def encode_header(stamp: int, create_message: MessageFactory) -> Any:
    time = create_message("builtin_interfaces/msg/Time", sec=stamp // SECOND, nanosec=stamp % SECOND)
    return create_message("std_msgs/msg/Header", stamp=time)
