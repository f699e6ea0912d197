"""Configures the controller manager for `controller:=ros2_control`, activates its controllers, and exits."""

import sys
from collections.abc import Mapping

import controller_manager
import rclpy
from controller_manager_msgs.srv import SwitchController
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_msgs.msg import String

from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import SIM_NAMESPACE
from policy_ros import qos
from robot_sim.ros2_control import ControllerSpec, configure_trajectory_controller, create_urdf, get_trajectory_groups

_TIMEOUT = 60.0
"""Seconds, for the manager to start and for a controller switch."""


def spawn_controllers(node: Node, manager: str, urdf: str, controllers: Mapping[str, ControllerSpec]) -> None:
    """Spins `node` until `controllers` are active. The manager must read `urdf` from `<manager>/robot_description`."""
    node.create_publisher(String, f"{manager}/robot_description", qos.LATCHED).publish(String(data=urdf))
    try:
        controller_manager.list_controllers(node, manager, _TIMEOUT)
    except controller_manager.controller_manager_services.ServiceNotFoundError:
        raise UnderstudyError(f"{manager} did not start within {_TIMEOUT:g} s") from None
    for name, spec in controllers.items():
        is_configured = (
            controller_manager.set_controller_parameters(node, manager, name, "type", spec.type)
            and controller_manager.set_controller_parameters(
                node, manager, name, "node_options_args", spec.get_ros_arguments()
            )
            and controller_manager.load_controller(node, manager, name).ok
            and controller_manager.configure_controller(node, manager, name).ok
        )
        if not is_configured:
            raise UnderstudyError(f"{manager} could not load {name}, of type {spec.type}: see its log")
    strictness = SwitchController.Request.STRICT
    if not controller_manager.switch_controllers(node, manager, [], list(controllers), strictness, True, _TIMEOUT).ok:
        raise UnderstudyError(f"{manager} could not activate {', '.join(controllers)}: see its log")


def main() -> None:
    rclpy.init()
    try:
        node = Node("spawn_controllers")
        robot = load_robot(node.declare_parameter("robot", "").value)
        controllers = {
            f"{name}_controller": configure_trajectory_controller(group, SIM_NAMESPACE)
            for name, group in get_trajectory_groups(robot).items()
        }
        spawn_controllers(node, f"{SIM_NAMESPACE}/controller_manager", create_urdf(robot, {}), controllers)
    except UnderstudyError as error:
        sys.exit(f"Error: {error}")
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    finally:
        rclpy.try_shutdown()
