import numpy as np
from rclpy.serialization import deserialize_message, serialize_message
from trajectory_msgs.msg import JointTrajectory

from fixtures import T0
from policy_core.chunk import Chunk
from policy_core.commands.joint_trajectory import JointTrajectoryInterface
from policy_ros.messages import create_trajectory_message


def test_chunk_round_trip_is_exact():
    chunk = Chunk(T0 + 123_456_789, np.array([0, 0.5, 1.25]), np.random.default_rng(0).normal(size=(2, 3)).T)
    data = serialize_message(create_trajectory_message(["a", "b"], chunk, -chunk.positions))
    setpoints = JointTrajectoryInterface().decode_message(deserialize_message(data, JointTrajectory))
    assert setpoints.stamp == chunk.stamp and (setpoints.times == chunk.times).all()
    assert (setpoints.positions == chunk.positions).all() and (setpoints.velocities == -chunk.positions).all()


def test_ragged_points_give_no_positions():
    message = create_trajectory_message(["a", "b"], Chunk(T0, np.arange(2), np.ones((2, 2))))
    message.points[1].positions.pop()
    assert JointTrajectoryInterface().decode_message(message).positions.size == 0
