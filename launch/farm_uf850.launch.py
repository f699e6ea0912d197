"""ros2 launch policies farm_uf850.launch.py [policy:=DIR] [sim:=true]"""

from launch import LaunchDescription

from policies.bringup.robot import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description("farm_uf850")
