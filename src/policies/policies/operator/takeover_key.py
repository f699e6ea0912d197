"""A key as the operator's button. A terminal reports no key release, so the key toggles."""

from rclpy.node import Node
from std_msgs.msg import Bool, String

from policy_ros import qos
from policy_ros.names import SMOOTHER_STATE_TOPIC, TAKEOVER_TOPIC


class TakeoverKey:
    """It is released whenever the smoother stops, so that every run starts with the policy."""

    def __init__(self, node: Node) -> None:
        self._is_pressed = False
        self._publisher = node.create_publisher(Bool, TAKEOVER_TOPIC, 10)
        node.create_subscription(String, SMOOTHER_STATE_TOPIC, self._on_smoother_state, qos.LATCHED)

    def toggle_control(self) -> str:
        """Returns the message for the operator."""
        self._is_pressed = not self._is_pressed
        self._publisher.publish(Bool(data=self._is_pressed))
        return "Taking over" if self._is_pressed else "Handing back"

    def _on_smoother_state(self, message: String) -> None:
        if self._is_pressed and message.data != "armed":
            self.toggle_control()
