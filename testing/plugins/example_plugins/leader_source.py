"""A command source: a leader arm, which has control while its button is pressed."""

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from policy_core.chunk import Chunk
from policy_core.status import Condition, StatusCode
from policy_ros import qos
from policy_ros.robot_node import RobotNode
from trajectory_smoother.sources.interface import NamedChunk


class LeaderSource:
    priority = 1

    def __init__(self, node: RobotNode, topic: str = "leader/joint_states", button: str = "leader/button") -> None:
        self.topic = topic
        self._node = node
        self._is_pressed = False
        self._chunk: NamedChunk | None = None
        node.create_subscription(JointState, topic, self._on_state, qos.BEST_EFFORT_LATEST)
        node.create_subscription(Bool, button, self._on_button, 10)

    def is_requesting_control(self, now: int) -> bool:
        return self._is_pressed

    def get_conditions(self, now: int) -> list[Condition]:
        return [] if self._chunk else [Condition(StatusCode.STREAM_MISSING, self.topic, f"no message on {self.topic}")]

    def poll_chunk(self, now: int) -> NamedChunk | None:
        return self._chunk

    def _on_button(self, message: Bool) -> None:
        self._is_pressed = message.data

    def _on_state(self, message: JointState) -> None:
        """The target is the leader's position, for one second."""
        chunk = Chunk(self._node.get_time(), np.array([0.0, 1.0]), np.tile(message.position, (2, 1)))
        self._chunk = NamedChunk(message.name, chunk)
