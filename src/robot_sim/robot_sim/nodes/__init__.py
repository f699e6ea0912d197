"""The ROS nodes of `sim:=true`."""
