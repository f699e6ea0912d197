"""Preprocesses the frames of camera topics or devices, and publishes them on `observation/<camera>`."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from camera_ingest.device import CaptureDevice
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import get_driver_topic
from policy_core.sensors.images import preprocess_image
from policy_core.sensors.interface import create_sensor
from policy_core.sensors.watchdog import create_camera_watchdog
from policy_core.stamps import read_time
from policy_ros import qos
from policy_ros.diagnostics import NodeStatus
from policy_ros.endpoints import find_publishers, match_reliability
from policy_ros.frame_loss import FrameLossMonitor
from policy_ros.messages import create_header, create_image_message, import_message_type
from policy_ros.names import FRAME_LOSS_TOPIC, get_observation_topic
from policy_ros.robot_node import RobotNode, run_node
from policy_ros.transport import configure_udp_transport


class CameraStream:
    def __init__(self, node: RobotNode, name: str) -> None:
        self._node = node
        self._name = name
        self._camera = node.robot.cameras[name]
        self._sensor = create_sensor("color", name)
        self._topic = node.resolve_topic_name(get_driver_topic(self._camera.topic, node.driver_namespace))
        self.watchdog = create_camera_watchdog(node.robot, name, self._topic)
        self._publisher = node.create_publisher(Image, get_observation_topic(name), qos.RELIABLE_LATEST)
        self._whole_frame_publisher = node.create_publisher(
            Image, get_observation_topic(name, is_preprocessed=False), qos.RELIABLE_LATEST
        )
        self._subscription: Subscription | None = None
        self._subscription_key: tuple[str, str, ReliabilityPolicy] | None = None
        self._frame_count = 0
        node.metrics[f"{name} frames"] = 0
        self._device = None
        if self._camera.device and not node.driver_namespace:
            self._full_size_publisher = node.create_publisher(Image, self._topic, QoSProfile(depth=5))
            self._device = CaptureDevice(self._camera.device, self._on_device_frame, self.watchdog.reject_message)
        else:
            node.create_timer(0.1, self._match_publishers, clock=node.steady_clock)

    def close(self) -> None:
        if self._device:
            self._device.close()

    def _match_publishers(self) -> None:
        """Subscribe with the topic, the type and the reliability of the camera's current publishers."""
        topic, publishers = find_publishers(self._node, self._topic, self._sensor.message_types)
        if not publishers:
            return
        message_type = publishers[0].topic_type
        reliability = match_reliability(publishers)
        if message_type not in self._sensor.message_types:
            self.watchdog.reject_message(f"carries {message_type}, not images")
        elif self._subscription_key != (message_type, topic, reliability):
            self._subscription_key = message_type, topic, reliability
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
            self._subscription = self._node.create_subscription(
                import_message_type(message_type), topic, self._on_message, QoSProfile(depth=3, reliability=reliability)
            )

    def _on_message(self, message: Any) -> None:
        self._publish_frame(lambda: self._sensor.decode_message(message), message.header)

    def _on_device_frame(self, image: np.ndarray) -> None:
        header = create_header(self._node.get_time(), self._name)
        self._publish_frame(lambda: image, header)
        if self._full_size_publisher.get_subscription_count():  # such as `ros2 bag record`
            self._full_size_publisher.publish(create_image_message(image, header))

    def _publish_frame(self, decode_frame: Callable[[], np.ndarray], header: Header) -> None:
        if not read_time(header.stamp):
            header = create_header(self._node.get_time(), header.frame_id)
        try:
            image = preprocess_image(frame := decode_frame(), self._camera.crop)
        except UnderstudyError as error:
            self.watchdog.reject_message(f"is unusable: {error}")
            return
        # A frame with an invalid stamp is published too: the policy rejects it, and reports the reason to the smoother.
        self.watchdog.accept_message(read_time(header.stamp), self._node.get_time())
        self._publisher.publish(create_image_message(image, header))
        if self._whole_frame_publisher.get_subscription_count():
            self._whole_frame_publisher.publish(create_image_message(frame, header))
        self._frame_count += 1
        self._node.metrics[f"{self._name} frames"] = self._frame_count


class CameraIngestNode(RobotNode):
    def __init__(self, transport_error: str) -> None:
        super().__init__("camera_ingest", "camera")
        cv2.setNumThreads(1)  # leave the cores to the policy
        self._streams = [CameraStream(self, name) for name in self.robot.cameras]
        self._frame_loss = FrameLossMonitor([stream.watchdog.topic for stream in self._streams], transport_error)
        self._frame_loss_publisher = self.create_publisher(String, FRAME_LOSS_TOPIC, qos.LATCHED)
        self._frame_loss_status = ""
        self.create_timer(0.1, self._publish_frame_loss, clock=self.steady_clock)

    def get_status(self) -> NodeStatus:
        stream_conditions = [stream.watchdog.get_condition(self.get_time()) for stream in self._streams]
        if conditions := [*filter(None, stream_conditions), *self._frame_loss.conditions]:
            return NodeStatus.from_conditions("error", conditions)
        return NodeStatus("running", "every camera is streaming")

    def poll_shutdown(self) -> bool:
        self._frame_loss.close()
        for stream in self._streams:
            stream.close()
        return True

    def _publish_frame_loss(self) -> None:
        """The smoother cannot be armed while the status is not empty."""
        if (status := self._frame_loss.format_status()) != self._frame_loss_status:
            self._frame_loss_status = status
            self._frame_loss_publisher.publish(String(data=status))


def main() -> None:
    with configure_udp_transport() as transport_error:
        run_node(lambda: CameraIngestNode(transport_error))
