"""`ros2 launch` and `ros2 bag` for the portable ROS 2, each a strict subset of the upstream arguments."""
