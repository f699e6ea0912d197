"""ROS messages to and from arrays. Stamps are in nanoseconds."""

import functools
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from rosidl_runtime_py.utilities import get_message
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory

from policy_core.chunk import Chunk
from policy_core.commands.interface import encode_header
from policy_core.commands.joint_state import JointStateInterface
from policy_core.commands.joint_trajectory import JointTrajectoryInterface
from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError


@functools.cache
def import_message_type(message_type: str) -> Any:
    """The class of `message_type`, such as `std_msgs/msg/Header`."""
    try:
        return get_message(message_type)
    except (ImportError, AttributeError, ValueError):
        raise UnderstudyError(f"the message type {message_type} is not installed") from None


def create_message(message_type: str, /, **fields: Any) -> Any:
    """The `MessageFactory` for rclpy."""
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            fields[name] = array("d", np.asarray(value, float).tobytes())  # assigned without a check per element
    return import_message_type(message_type)(**fields)


def create_header(stamp: int, frame_id: str = "") -> Header:
    header = encode_header(stamp, create_message)
    header.frame_id = frame_id
    return header


def create_image_message(image: np.ndarray, header: Header) -> Image:
    """`image` is RGB uint8 (height, width, 3)."""
    height, width, _ = image.shape
    data = array("B", image.tobytes())
    return Image(header=header, height=height, width=width, encoding="rgb8", step=3 * width, data=data)


def create_joint_state_message(names: Sequence[str], stamp: int, positions: np.ndarray) -> JointState:
    """`positions` is (joints,)."""
    setpoints = Setpoints(names, stamp, np.zeros(1), np.asarray(positions)[None])
    return JointStateInterface().encode_message(setpoints, create_message)


def create_trajectory_message(
    names: Sequence[str], path: Chunk | Setpoints, velocities: np.ndarray | None = None
) -> JointTrajectory:
    """`velocities` has the shape of `path.positions`, (points, joints)."""
    setpoints = Setpoints(names, path.stamp, path.times, path.positions, velocities)
    return JointTrajectoryInterface().encode_message(setpoints, create_message)


def read_chunk(message: JointTrajectory) -> Chunk:
    """The columns are in the order of `message.joint_names`."""
    setpoints = JointTrajectoryInterface().decode_message(message)
    return Chunk(setpoints.stamp, setpoints.times, setpoints.positions)
