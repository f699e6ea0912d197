"""ros2 launch policies record.launch.py robot:=my_robot.yaml [out:=bags/monday]"""

from launch import LaunchDescription

from policies.bringup.recording import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description()
