"""Publishes episode markers for the operator's keys."""

import os
import signal
from typing import BinaryIO

from std_msgs.msg import String

from policies.operator.recorded_topics import RecorderMonitor
from policies.operator.takeover_key import TakeoverKey
from policies.operator.terminal import open_terminal, read_keys
from policy_core.errors import UnderstudyError
from policy_core.markers import MarkerParser
from policy_core.robot.schema import get_driver_topic
from policy_core.robot.topics import MARKER_TOPIC
from policy_core.status import StatusCode, format_conditions
from policy_ros.diagnostics import NodeStatus
from policy_ros.frame_loss import FrameLossMonitor
from policy_ros.robot_node import RobotNode, run_node
from policy_ros.transport import check_udp_support

_LABEL_KEYS = {"y": "success", "n": "failure", "d": "discard"}


class EpisodeKeysNode(RobotNode):
    def __init__(self, terminal: BinaryIO | None) -> None:
        super().__init__("episode_keys", "recorder")
        self._terminal = terminal
        self._markers = MarkerParser()
        self._takeover_key = TakeoverKey(self) if self.robot.operator else None
        takeover_help = "t take over or hand back, " if self._takeover_key else ""
        self._key_help = f"Keys: s start, e end, y success, n failure, d discard, {takeover_help}q quit"
        self._recorder = RecorderMonitor(self, self.robot, self.driver_namespace)
        self._marker_publisher = self.create_publisher(String, MARKER_TOPIC, 10)
        self._pending_markers: list[str] = []
        """Published by this node and already counted, but not yet received back."""
        self.create_subscription(String, MARKER_TOPIC, self._on_marker, 100)
        cameras = [get_driver_topic(camera.topic, self.driver_namespace) for camera in self.robot.cameras.values()]
        self._frame_loss = FrameLossMonitor(list(map(self.resolve_topic_name, cameras)), check_udp_support())
        self.create_timer(0.1, self._check_frame_loss, clock=self.steady_clock)
        if terminal:
            self.create_timer(0.02, self._read_keys, clock=self.steady_clock)

    def get_status(self) -> NodeStatus:
        if reason := self._get_wait_reason():
            return NodeStatus("waiting", f"waiting: {reason}")
        if not self._terminal:
            topic = self._marker_publisher.topic_name
            return NodeStatus("running", f"ready. With no terminal for keys, publish start, stop or discard on {topic}")
        is_recording = self._markers.last_marker == "start"
        return NodeStatus("running", "recording an episode" if is_recording else f"ready. {self._key_help}")

    def poll_shutdown(self) -> bool:
        self._frame_loss.close()
        return True

    def _check_frame_loss(self) -> None:
        """Before the first episode, frame loss ends the recording. Afterwards it only prevents the next episode."""
        losses = [condition for condition in self._frame_loss.conditions if condition.code is StatusCode.FRAMES_LOST]
        if losses and not self._markers.last_marker:
            self._frame_loss.close()
            raise UnderstudyError(format_conditions(losses))

    def _get_wait_reason(self) -> str:
        if topics := self._recorder.format_missing_topics():
            return f"nothing is being recorded on {topics}"
        return self._frame_loss.format_status()

    def _read_keys(self) -> None:
        for key in read_keys(self._terminal):
            self.get_logger().info(self._handle_key(key))

    def _handle_key(self, key: str) -> str:
        """Returns the message for the operator."""
        last_marker = self._markers.last_marker
        is_recording = last_marker == "start"
        episode_count = len(self._markers.intervals)
        label = f"Episode {episode_count + (last_marker != 'stop' or key == 's')}"
        if key == "s" and not is_recording:
            if reason := self._get_wait_reason():
                return f"Not started: {reason}"
            self._publish_marker("start")
            topics = self._recorder.format_missing_commands()
            return f"{label} started" + (f". No commands on {topics}" if topics else "")
        if key == "e" and is_recording:
            self._publish_marker("stop")
            return f"{label} ended"
        if key in _LABEL_KEYS and last_marker in ("start", "stop"):
            self._publish_marker(_LABEL_KEYS[key])
            return f"{label} discarded" if key == "d" else f"{label} ended in {_LABEL_KEYS[key]}"
        if key == "t" and self._takeover_key:
            return self._takeover_key.toggle_control()
        if key == "q" and not is_recording:
            os.kill(os.getpid(), signal.SIGINT)
            return f"Closing the bag, with {episode_count} episodes"
        return f"{'An' if is_recording else 'No'} episode is being recorded. {self._key_help}"

    def _publish_marker(self, marker: str) -> None:
        self._pending_markers.append(marker)
        self._marker_publisher.publish(String(data=marker))
        self._markers.add_marker(0, marker)

    def _on_marker(self, message: String) -> None:
        """Count the markers of a pedal or a script too."""
        if self._pending_markers[:1] == [message.data]:
            del self._pending_markers[0]
        elif self._markers.add_marker(0, message.data):
            self.get_logger().info(f"Received {message.data.strip()}: {len(self._markers.intervals)} episodes so far")


def main() -> None:
    with open_terminal() as terminal:
        run_node(lambda: EpisodeKeysNode(terminal))
