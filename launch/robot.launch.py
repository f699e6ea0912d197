"""Any robot: ros2 launch policies robot.launch.py robot:=my_robot.yaml policy:=DIR"""

from launch import LaunchDescription

from policies.bringup.robot import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description()
