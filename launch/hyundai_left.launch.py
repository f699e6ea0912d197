"""ros2 launch policies hyundai_left.launch.py [policy:=DIR] [sim:=true]"""

from launch import LaunchDescription

from policies.graph import graph


def generate_launch_description() -> LaunchDescription:
    return graph("hyundai_left")
