"""ros2 launch policies iris.launch.py [policy:=DIR] [goal:=IMAGE] [sim:=true]"""

from launch import LaunchDescription

from policies.bringup.robot import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description("iris")
