"""The launch description that every robot's launch file returns."""

import re

from ament_index_python import get_package_share_path, get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from policies.bringup.options import LaunchOptions, declare_flag, declare_graph_arguments, declare_optional
from policies.bringup.recording import create_recording_actions
from policy_core.errors import UnderstudyError

_FAMILY_EXECUTABLES = "knn_vinn", "patch_policy", "cvae_act"


def create_launch_description(default_robot: str | None = None) -> LaunchDescription:
    """Camera ingestion, a policy, the smoother and the monitor; with `sim:=true`, the simulator too."""
    sides = ["both", "robot", "policy"]
    return LaunchDescription([
        *declare_graph_arguments(default_robot, "Simulate, with every node and topic under /sim"),
        declare_flag("simulator", "With false, sim:=true leaves the topics under /sim to another simulator", "true"),
        DeclareLaunchArgument(
            "controller",
            default_value="builtin",
            choices=["builtin", "ros2_control"],
            description="With sim:=true, what executes joint trajectories",
        ),
        *declare_policy_arguments(),
        declare_flag("teleop", "Run no policy: only the robot file's operator drives the armed robot"),
        declare_optional("record", "A new directory, for a bag of the run"),
        declare_optional("speed", "From 0.05 to 1, for a slow first run"),
        DeclareLaunchArgument("side", default_value="both", choices=sides, description="Of a graph on two machines"),
        OpaqueFunction(function=_create_nodes),
    ])  # fmt: skip


def declare_policy_arguments() -> list[DeclareLaunchArgument]:
    return [
        declare_optional("policy", "A policy directory, which overrides the robot file's"),
        declare_optional("goal", "A goal image, for a policy that needs one"),
        declare_optional("task", "The instruction, for a policy that takes language"),
        declare_flag("rviz", "Open rviz2 on the monitor's topics"),
    ]


def create_robot_nodes(
    options: LaunchOptions, speed: float | None = None, is_teleoperation: bool = False
) -> list[Node]:
    return [
        options.create_node("camera_ingest", "camera_ingest"),
        options.create_node("trajectory_smoother", "trajectory_smoother", {"speed": speed, "teleop": is_teleoperation}),
    ]


def create_policy_nodes(options: LaunchOptions, max_rate: float | None = None) -> list[Node]:
    """The policy's node is named after its family. An external family runs in the executable `policy`."""
    parameters = {"folder": options.arguments["policy"], "goal": options.arguments["goal"]}
    family = options.settings.policy_family
    policy_node = options.create_node(
        "policies",
        family if family in _FAMILY_EXECUTABLES else "policy",
        parameters | {"max_rate": max_rate, "task": options.arguments["task"]},
        name=re.sub(r"^(?=\d)|\W", "_", family, flags=re.ASCII),
    )
    return [policy_node, options.create_node("policies", "monitor", parameters, uses_udp=True)]


def create_rviz_nodes(options: LaunchOptions) -> list[Node]:
    if not options.is_set("rviz"):
        return []
    if "rviz2" not in get_packages_with_prefixes():
        raise UnderstudyError("rviz:=true needs rviz2. Install ros-jazzy-rviz2, or run: ros2 run policies status")
    config_path = get_package_share_path("policies") / "config/monitor.rviz"
    return [options.create_node("rviz2", "rviz2", uses_udp=True, arguments=["-d", str(config_path)])]


def _create_nodes(context: LaunchContext) -> list[Action]:
    options = LaunchOptions(context)
    side = options.arguments["side"]
    is_teleoperation = options.is_set("teleop")
    if is_teleoperation and not options.settings.has_operator:
        raise UnderstudyError("teleop:=true needs the robot file's `operator`. See docs/correcting.md")
    if is_teleoperation and (options.arguments["policy"] or side == "policy"):
        raise UnderstudyError("teleop:=true runs no policy, so it takes no policy:= or side:=policy")
    nodes: list[Action] = []
    if side != "policy":
        nodes += create_robot_nodes(options, options.parse_float("speed", 0.05, 1), is_teleoperation)
        nodes += _create_simulation_nodes(options)
    elif options.arguments["speed"]:
        raise UnderstudyError("speed:= is a parameter of the smoother, so pass it with side:=robot")
    if side != "robot" and not is_teleoperation:
        nodes += create_policy_nodes(options)
        if options.settings.has_named_policies:
            nodes.append(options.create_node("policies", "policy_runner", uses_udp=True))
    if options.arguments["record"]:
        nodes += create_recording_actions(options, options.arguments["record"])
    return [*nodes, *create_rviz_nodes(options)]


def _create_simulation_nodes(options: LaunchOptions) -> list[Node]:
    is_simulated = options.is_set("sim") and options.is_set("simulator")
    if options.arguments["controller"] == "builtin":
        return [options.create_node("robot_sim", "simulator")] if is_simulated else []
    if not is_simulated:
        raise UnderstudyError("controller:=ros2_control needs sim:=true and simulator:=true")
    # The monitor reads robot_description, and the manager's URDF has no geometry.
    remappings = [("robot_description", "controller_manager/robot_description")]
    return [
        options.create_node("robot_sim", "simulator", {"ros2_control": True}),
        options.create_node("robot_sim", "spawn_controllers", ros_arguments=["--log-level", "warn"]),
        options.create_node(
            "controller_manager", "ros2_control_node", remappings=remappings, ros_arguments=["--log-level", "error"]
        ),
    ]
