"""Scores a bag through the deployed ROS nodes."""
