"""The ROS connections to the robot's drivers."""
