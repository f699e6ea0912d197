"""Message definitions for rosbags. A bag need not contain those of the standard types."""

import functools
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from policy_core.errors import UnderstudyError

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
JOINT_STATE = "sensor_msgs/msg/JointState"
JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
MULTI_DOF = "control_msgs/msg/MultiDOFCommand"
FLOAT_ARRAY = "std_msgs/msg/Float64MultiArray"
STRING = "std_msgs/msg/String"
_NUMPY_DTYPES = {"byte": "uint8", "char": "uint8"}
"""The base types whose names NumPy does not have."""


@functools.cache
def get_ros2_typestore() -> Typestore:
    typestore = get_typestore(Stores.ROS2_JAZZY)
    typestore.register(get_types_from_msg("string[] dof_names\nfloat64[] values\nfloat64[] values_dot", MULTI_DOF))
    return typestore


@functools.cache
def get_ros1_typestore() -> Typestore:
    return get_typestore(Stores.ROS1_NOETIC)


@functools.cache
def find_typestore(message_type: str, is_ros1: bool, definition: bytes) -> Typestore:
    """A typestore that has `message_type`: the standard one, or else one made from a bag's .msg `definition`."""
    typestore = get_ros1_typestore() if is_ros1 else get_ros2_typestore()
    if message_type in typestore.types:
        return typestore
    if not definition:
        raise UnderstudyError(f"{message_type} is not a standard type, and the bag has no .msg definition of it")
    custom_typestore = get_typestore(Stores.EMPTY)
    try:
        custom_typestore.register({**get_types_from_msg(definition.decode(), message_type), **typestore.fielddefs})
        custom_typestore.get_msgdef(message_type)
    except (TypesysError, KeyError, UnicodeDecodeError) as error:
        raise UnderstudyError(f"the bag's definition of {message_type} is invalid: {str(error)[:200]}") from None
    return custom_typestore


def create_message(message_type: str, /, **fields: Any) -> Any:
    """The `MessageFactory` for rosbags. Omitted fields are zero or empty."""
    typestore = get_ros2_typestore()
    if message_type not in typestore.types:
        raise UnderstudyError(f"{message_type} is not a standard type, so it cannot be written without ROS")
    for name, field_type in typestore.fielddefs[message_type][1]:
        if name not in fields:
            fields[name] = _create_default(*field_type)
        elif field_type[0] >= Nodetype.ARRAY and (dtype := _get_array_dtype(field_type[1])):
            fields[name] = np.ascontiguousarray(fields[name], dtype)
    return typestore.types[message_type](**fields)


def _get_array_dtype(details: Any) -> str | None:
    """None for an array of strings or of messages, which rosbags represents as a list."""
    (node_type, element_details), _ = details
    if node_type != Nodetype.BASE or element_details[0] == "string":
        return None
    return _NUMPY_DTYPES.get(element_details[0], element_details[0])


def _create_default(node_type: Nodetype, details: Any) -> Any:
    if node_type == Nodetype.BASE:
        return "" if details[0] == "string" else 0
    if node_type == Nodetype.NAME:
        return create_message(details)
    length = details[1] if node_type == Nodetype.ARRAY else 0
    if dtype := _get_array_dtype(details):
        return np.zeros(length, dtype)
    return [_create_default(*details[0]) for _ in range(length)]
