"""ros2 launch policies replay.launch.py robot:=R policy:=DIR bag:=BAG [max_error:=E]"""

from launch import LaunchDescription

from policies.bringup.replay import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description()
