"""Jerk-limited tracking of a plan, without ROS."""
