"""Visualizes the policy for rviz. It subscribes to its inputs only while one of its outputs has a subscriber."""

import functools
import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from policies.monitor.markers import FIXED_FRAME, create_path_markers, create_transforms
from policies.monitor.overlay import render_overlay
from policy_core.control.chunk_checks import CHUNK_TOPIC
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import find_robot_file
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.images import decode_image, preprocess_image, read_image
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.stamps import SECOND
from policy_models.knn.thumbnails import read_thumbnail
from policy_ros import qos
from policy_ros.diagnostics import NodeStatus
from policy_ros.inference_report import INFERENCE_REPORT_TOPIC, InferenceReport
from policy_ros.messages import create_header, create_image_message, read_chunk
from policy_ros.names import (
    COMMANDED_TOPIC,
    GOAL_IMAGE_TOPIC,
    POLICY_STATUS_TOPIC,
    SMOOTHER_STATE_TOPIC,
    get_observation_topic,
)
from policy_ros.robot_node import RobotNode, run_node

if TYPE_CHECKING:
    from policies.monitor.kinematics import KinematicModel

_PERIOD = 0.1
_COMMAND_HISTORY_LENGTH = 50
_MISSING_URDF = "no robot model: nothing is on robot_description, and the robot file has no monitor.urdf"


class MonitorNode(RobotNode):
    def __init__(self) -> None:
        super().__init__("monitor", "monitor", "monitor")
        policy_directory = self.declare_read_only_parameter("folder", "", "The policy directory")
        self._policy_directory = Path(policy_directory or self.robot.policy.directory).expanduser()
        self._goal_path = self.declare_read_only_parameter("goal", "", "The goal image") or self.robot.policy.goal
        self._overlay_publisher = self.create_publisher(Image, "policy/overlay", qos.RELIABLE_LATEST)
        self._marker_publisher = self.create_publisher(MarkerArray, "policy/markers", qos.RELIABLE_LATEST)
        self._urdf_publisher = self.create_publisher(String, "policy/robot_description", qos.LATCHED)
        self._tf_publisher = self.create_publisher(TFMessage, "/tf", 10)
        self._joints = JointTracker(self.robot, self.driver_namespace)
        self._command_history: deque[np.ndarray] = deque(maxlen=_COMMAND_HISTORY_LENGTH)
        self._inputs: list[Subscription] = []
        self._latest_messages: dict[str, Any] = {}
        self._model: KinematicModel | None = None
        self._urdf = ""
        self._model_error = ""
        self.reconfigure(self.robot)
        self.create_timer(_PERIOD, self._publish_outputs, clock=self.steady_clock)

    def get_status(self) -> NodeStatus:
        if self._inputs and self._model_error:
            return NodeStatus("waiting", self._model_error)
        return NodeStatus("running", "drawing" if self._inputs else "idle until rviz subscribes")

    def reconfigure(self, robot: RobotConfig) -> None:
        self._model = None
        self._urdf = ""
        self._model_error = _MISSING_URDF
        if robot.monitor.urdf:
            path = find_robot_file(self.get_parameter("robot").value).parent / Path(robot.monitor.urdf).expanduser()
            try:
                self._set_urdf(path.read_text("utf-8-sig"))
            except (OSError, UnicodeDecodeError) as error:
                self._model_error = f"no robot model: {path} cannot be read: {error}"

    def _set_urdf(self, urdf: str) -> None:
        self._model = None
        self._urdf = urdf
        self._model_error = ""
        self._urdf_publisher.publish(String(data=urdf))

    def _on_robot_description(self, message: String) -> None:
        if not self.robot.monitor.urdf:
            self._set_urdf(message.data)

    def _subscribe_inputs(self) -> list[Subscription]:
        """Streams are best-effort, so that this node never blocks a publisher."""
        streams = {get_observation_topic(name): Image for name in self.robot.cameras}
        streams |= {CHUNK_TOPIC: JointTrajectory, INFERENCE_REPORT_TOPIC: String, COMMANDED_TOPIC: JointState}
        latched = {GOAL_IMAGE_TOPIC: Image, POLICY_STATUS_TOPIC: String, SMOOTHER_STATE_TOPIC: String}
        store_message = self._latest_messages.__setitem__
        subscriptions = [
            self.create_subscription(message_type, topic, functools.partial(store_message, topic), profile)
            for message_types, profile in ((streams, qos.BEST_EFFORT_LATEST), (latched, qos.LATCHED))
            for topic, message_type in message_types.items()
        ]
        description = self.create_subscription(String, "robot_description", self._on_robot_description, qos.LATCHED)
        return [*subscriptions, description, *self.subscribe_joint_states(self._joints)]

    def _publish_outputs(self) -> None:
        needs_overlay = self._overlay_publisher.get_subscription_count()
        needs_robot = self._marker_publisher.get_subscription_count() or self._urdf_publisher.get_subscription_count()
        if not (needs_overlay or needs_robot):
            while self._inputs:
                self.destroy_subscription(self._inputs.pop())
            self._latest_messages.clear()
            return
        self._inputs = self._inputs or self._subscribe_inputs()
        if needs_overlay:
            self._publish_overlay()
        if needs_robot and self._urdf and not self._model_error:
            try:
                self._publish_robot()
            except UnderstudyError as error:
                self._model_error = f"no robot model: {error}"

    def _get_latest_text(self, topic: str) -> str:
        return self._latest_messages[topic].data if topic in self._latest_messages else ""

    def _read_recent_report(self) -> InferenceReport | None:
        if not (text := self._get_latest_text(INFERENCE_REPORT_TOPIC)):
            return None
        report = InferenceReport.model_validate_json(text)
        return report if abs(self.get_time() - report.stamp) <= SECOND else None

    def _read_goal_image(self) -> np.ndarray | None:
        if (message := self._latest_messages.get(GOAL_IMAGE_TOPIC)) or self._goal_path:
            with suppress(UnderstudyError):  # the policy node reports an invalid goal
                image = decode_image(message) if message else read_image(Path(self._goal_path).expanduser())
                return preprocess_image(image, next(iter(self.robot.cameras.values())).crop)
        return None

    def _publish_overlay(self) -> None:
        camera_images = {
            name: decode_image(message)
            for name in self.robot.cameras
            if (message := self._latest_messages.get(get_observation_topic(name)))
        }
        report = self._read_recent_report()
        thumbnails = {}
        for thumbnail in report.retrieved if report else ():
            with suppress(UnderstudyError):
                caption = f"#{thumbnail.episode}, {thumbnail.frame / self.robot.fps:.1f} s"
                thumbnails[caption] = read_thumbnail(self._policy_directory, thumbnail)
        smoother_state = self._get_latest_text(SMOOTHER_STATE_TOPIC)
        policy_status = self._get_latest_text(POLICY_STATUS_TOPIC)
        image = render_overlay(
            camera_images, self._read_goal_image(), thumbnails, smoother_state, policy_status, report
        )
        self._overlay_publisher.publish(create_image_message(image, create_header(self.get_time(), FIXED_FRAME)))

    def _publish_robot(self) -> None:
        from policies.monitor.kinematics import KinematicModel  # MuJoCo is loaded only when it is needed

        self._model = self._model or KinematicModel(self._urdf, self.robot)
        now = self.get_time()
        if np.isfinite(joint_positions := self._joints.get_positions(now)).all():
            self._tf_publisher.publish(create_transforms(self._model, joint_positions, now))
        if command := self._latest_messages.pop(COMMANDED_TOPIC, None):
            self._command_history.append(np.array(command.position))
        message = self._latest_messages.get(CHUNK_TOPIC)
        predicted = []
        if message and message.joint_names == self.robot.joint_names and (chunk := read_chunk(message)).end > now:
            predicted = list(chunk.positions)
        self._marker_publisher.publish(create_path_markers(self._model, predicted, self._command_history))


def main() -> None:
    os.nice(19)
    run_node(MonitorNode)
