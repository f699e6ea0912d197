"""The real ros2_control, on mock hardware, as the driver of a robot file's joint_trajectory groups."""

import signal
import subprocess
from collections import defaultdict
from contextlib import contextmanager

import rclpy
from ament_index_python import get_package_prefix
from control_msgs.msg import SpeedScalingFactor

from policy_ros import qos
from robot_sim.nodes.spawner import spawn_controllers
from robot_sim.ros2_control import ControllerSpec, configure_trajectory_controller, create_urdf, get_trajectory_groups


class MockRos2Control:
    def __init__(self, node, controller_names):
        self.controller_names = controller_names
        """For each group, its controller's fully qualified node name."""
        self._scaling_publishers = [
            node.create_publisher(SpeedScalingFactor, f"{name}/speed_scaling_input", qos.LATCHED)
            for name in controller_names.values()
        ]

    def set_speed_scaling(self, factor):
        """Asynchronous: each controller reports `factor` on its controller_state once it applies."""
        for publisher in self._scaling_publishers:
            publisher.publish(SpeedScalingFactor(factor=float(factor)))


def _configure_broadcasters(groups):
    joints_by_topic = defaultdict(list)
    for group in groups.values():
        joints_by_topic["/" + group.state.topic.lstrip("/")] += group.joints
    return {
        f"broadcaster_{index}": ControllerSpec(
            type="joint_state_broadcaster/JointStateBroadcaster",
            node_name=f"/broadcaster_{index}",
            parameters={"joints": joints, "interfaces": ["position", "velocity"]},
            remappings={"/joint_states": topic},
        )
        for index, (topic, joints) in enumerate(joints_by_topic.items())
    }


@contextmanager
def run_ros2_control(robot, initial_positions=None, update_rate=100):
    """Yields a MockRos2Control once the controllers are active. Call `rclpy.init` first.

    `initial_positions` maps joint names to radians, and defaults to 0.
    """
    groups = get_trajectory_groups(robot)
    controllers = {name: configure_trajectory_controller(group, "") for name, group in groups.items()}
    command = [
        f"{get_package_prefix('controller_manager')}/lib/controller_manager/ros2_control_node",
        *("--ros-args", "--log-level", "error", "-p", f"update_rate:={update_rate}"),
        *("-r", "robot_description:=controller_manager/robot_description"),
    ]
    node = rclpy.create_node("mock_ros2_control")
    with subprocess.Popen(command) as manager:
        try:
            urdf = create_urdf(robot, initial_positions or {})
            spawn_controllers(node, "/controller_manager", urdf, controllers | _configure_broadcasters(groups))
            yield MockRos2Control(node, {name: spec.node_name for name, spec in controllers.items()})
        finally:
            manager.send_signal(signal.SIGINT)
            node.destroy_node()
