"""Writes a robot's streams as a ROS 2 bag, as its drivers would publish them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from bag_to_episodes.bags import message_types
from policy_core.commands.interface import encode_header
from policy_core.commands.joint_state import JointStateInterface
from policy_core.commands.joint_trajectory import JointTrajectoryInterface
from policy_core.commands.setpoints import Setpoints
from policy_core.robot.schema import CommandConfig

_JPEG_QUALITY = 90


class BagWriter:
    """A context manager. Stamps and receive times are in nanoseconds, and a `receive_time` of 0 means the stamp."""

    create_message = staticmethod(message_types.create_message)

    def __init__(self, path: Path, compress: bool = False) -> None:
        self._writer = Writer(path, version=9, storage_plugin=StoragePlugin.MCAP)
        if compress:
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._connections: dict[str, Connection] = {}
        self._typestore = message_types.get_ros2_typestore()

    def __enter__(self) -> Self:
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def create_header(self, stamp: int) -> Any:
        return encode_header(stamp, self.create_message)

    def write_message(self, topic: str, message: Any, receive_time: int) -> None:
        message_type = message.__msgtype__
        self.write_serialized(topic, message_type, self._typestore.serialize_cdr(message, message_type), receive_time)

    def write_serialized(self, topic: str, message_type: str, data: bytes | memoryview, receive_time: int) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, message_type, typestore=self._typestore)
        self._writer.write(self._connections[topic], receive_time, data)

    def write_marker(self, topic: str, text: str, receive_time: int) -> None:
        self.write_message(topic, self.create_message(message_types.STRING, data=text), receive_time)

    def write_joint_state(
        self, topic: str, stamp: int, names: Sequence[str], positions: np.ndarray, receive_time: int = 0
    ) -> None:
        """`positions` is (joints,)."""
        setpoints = Setpoints(names, stamp, np.zeros(1), np.array([positions], float))
        message = JointStateInterface().encode_message(setpoints, self.create_message)
        self.write_message(topic, message, receive_time or stamp)

    def write_trajectory(
        self,
        topic: str,
        stamp: int,
        names: Sequence[str],
        times: np.ndarray,
        positions: np.ndarray,
        receive_time: int = 0,
    ) -> None:
        """`times` is (points,) seconds after `stamp`, and `positions` is (points, joints)."""
        setpoints = Setpoints(names, stamp, np.asarray(times), np.asarray(positions, float))
        message = JointTrajectoryInterface().encode_message(setpoints, self.create_message)
        self.write_message(topic, message, receive_time or stamp)

    def write_command(self, topic: str, command: CommandConfig, setpoints: Setpoints) -> None:
        """Write `setpoints` as the message that the driver of `command` takes."""
        self.write_message(topic, command.interface.encode_message(setpoints, self.create_message), setpoints.stamp)

    def write_image(self, topic: str, stamp: int, rgb: np.ndarray, receive_time: int = 0) -> None:
        """`rgb` is uint8 (height, width, 3). It is written as JPEG if `topic` ends in /compressed, or else raw."""
        header = self.create_header(stamp)
        if topic.endswith("/compressed"):
            bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
            data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
            message = self.create_message(
                message_types.COMPRESSED_IMAGE, header=header, format="rgb8; jpeg compressed bgr8", data=data
            )
        else:
            height, width, _ = rgb.shape
            geometry = {"height": height, "width": width, "step": 3 * width}
            message = self.create_message(
                message_types.IMAGE, header=header, encoding="rgb8", data=rgb.ravel(), **geometry
            )
        self.write_message(topic, message, receive_time or stamp)
