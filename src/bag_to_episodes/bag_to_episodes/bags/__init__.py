"""Reads and writes the files of ROS 2 and ROS 1 bags."""
