"""The robot's links and its tool's paths, as messages for rviz's stock displays."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from geometry_msgs.msg import Point, Quaternion, Transform, TransformStamped, Vector3
from std_msgs.msg import ColorRGBA
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from policy_ros.messages import create_header

if TYPE_CHECKING:
    from policies.monitor.kinematics import KinematicModel

FIXED_FRAME = "policy"
"""Links are `policy/<link>`, so that they cannot clash with the frames of the robot's drivers."""
_COLORS = {"predicted": ColorRGBA(r=1.0, g=0.55, b=0.0, a=1.0), "smoothed": ColorRGBA(r=0.1, g=0.8, b=0.4, a=1.0)}


def create_transforms(model: "KinematicModel", joint_positions: np.ndarray, stamp: int) -> TFMessage:
    """Every link's pose at `joint_positions`, (joints,)."""
    header = create_header(stamp, FIXED_FRAME)
    message = TFMessage()
    for link, (position, quaternion) in model.compute_link_poses(joint_positions).items():
        translation = _create_vector(Vector3, "xyz", position)
        transform = Transform(translation=translation, rotation=_create_vector(Quaternion, "wxyz", quaternion))
        child_frame = f"{FIXED_FRAME}/{link}"
        message.transforms.append(TransformStamped(header=header, child_frame_id=child_frame, transform=transform))
    return message


def create_path_markers(
    model: "KinematicModel", predicted: Iterable[np.ndarray], smoothed: Iterable[np.ndarray]
) -> MarkerArray:
    """The tool's path along two sequences of (joints,) positions."""
    message = MarkerArray()
    for (name, color), path in zip(_COLORS.items(), (predicted, smoothed), strict=True):
        positions = [model.compute_tool_position(row) for row in path if np.isfinite(row).all()]
        line = Marker(header=create_header(0, FIXED_FRAME), ns=name, type=Marker.LINE_STRIP, color=color)
        line.points = [_create_vector(Point, "xyz", position) for position in positions]
        line.action = Marker.ADD if len(positions) > 1 else Marker.DELETE
        line.scale.x = 0.005
        message.markers.append(line)
    return message


def _create_vector(message_type: Any, field_names: str, values: list[float]) -> Any:
    return message_type(**dict(zip(field_names, values, strict=True)))
