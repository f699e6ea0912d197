"""Launch descriptions. Except for `resolver`, they import only the standard library and ROS 2."""
