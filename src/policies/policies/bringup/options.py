"""The launch arguments that select a robot and a namespace, and the node actions that follow from them."""

import atexit
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from launch import LaunchContext
from launch.actions import DeclareLaunchArgument
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from policies.bringup.settings import load_launch_settings
from policy_core.errors import UnderstudyError
from policy_ros.transport import create_udp_environment


def declare_flag(name: str, description: str, default: str = "false") -> DeclareLaunchArgument:
    choices = ["true", "false", "True", "False"]
    return DeclareLaunchArgument(name, default_value=default, choices=choices, description=description)


def declare_optional(name: str, description: str) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(name, default_value="", description=description)


def declare_robot_arguments(default_robot: str | None) -> list[DeclareLaunchArgument]:
    description = "A built-in robot's name, or a robot file"
    return [
        DeclareLaunchArgument("robot", default_value=default_robot, description=description),
        declare_optional("params_file", "ROS parameters for the nodes"),
    ]


def declare_graph_arguments(default_robot: str | None, sim_description: str) -> list[DeclareLaunchArgument]:
    return [
        *declare_robot_arguments(default_robot),
        declare_flag("sim", sim_description),
        declare_optional("namespace", "For several robots on one network"),
        declare_flag("use_sim_time", "Follow /clock"),
    ]


def enter_udp_environment() -> dict[str, str]:
    """The variables of `create_udp_environment`, valid until the launch ends."""
    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(create_udp_environment())


class LaunchOptions:
    def __init__(self, context: LaunchContext, is_replay: bool = False) -> None:
        """Invalid input raises `UnderstudyError` here, so that it is reported once and no node starts."""
        self.arguments = context.launch_configurations
        self.settings = load_launch_settings(
            robot_file=self.arguments["robot"],
            mode="replay" if is_replay else "sim" if self.is_set("sim") else "real",
            namespace=self.arguments.get("namespace", ""),
            policy=self.arguments.get("policy", ""),
            controller=self.arguments.get("controller", ""),
        )
        self._uses_sim_time = is_replay or self.is_set("use_sim_time")
        self._remappings = [("/tf", "tf"), ("/tf_static", "tf_static")]
        if is_replay:
            self._remappings.append(("/clock", self.settings.clock_topic))
        self._parameter_files = []
        if self.arguments["params_file"]:
            if not (path := Path(self.arguments["params_file"]).expanduser()).is_file():
                raise UnderstudyError(f"params_file {path} does not exist")
            self._parameter_files.append(path)

    def is_set(self, name: str) -> bool:
        return self.arguments[name].lower() == "true"

    def parse_float(self, name: str, minimum: float, maximum: float) -> float | None:
        """The argument `name`; None if it is empty."""
        if not (text := self.arguments[name]):
            return None
        with suppress(ValueError):
            if minimum <= (value := float(text)) <= maximum:
                return value
        raise UnderstudyError(f"{name}:= takes a number from {minimum:g} to {maximum:g}, not '{text}'")

    def create_node(
        self,
        package: str,
        executable: str,
        parameters: dict[str, Any] | None = None,
        uses_udp: bool = False,
        remappings: Sequence[tuple[str, str]] = (),
        **node_options: Any,
    ) -> Node:
        """A parameter with an empty value is omitted, so that the robot file's setting applies.

        `uses_udp` is for a node that does not configure that itself; see `policy_ros.transport`.
        """
        common = {"robot": self.arguments["robot"], "driver_namespace": self.settings.driver_namespace}
        values = {
            name: ParameterValue(value, value_type=type(value))
            for name, value in (common | (parameters or {})).items()
            if value
        }
        process_name = node_options.get("name") or executable
        return Node(
            package=package,
            executable=executable,
            exec_name=process_name,
            prefix=self.get_prefix(process_name),
            namespace=self.settings.namespace or None,
            parameters=[*self._parameter_files, values | {"use_sim_time": self._uses_sim_time}],
            remappings=[*self._remappings, *remappings],
            output="screen",
            # The nodes' arrays are small, and idle BLAS threads spin on cores that the encoder needs.
            additional_env={"OPENBLAS_NUM_THREADS": "1"} | (enter_udp_environment() if uses_udp else {}),
            **node_options,
        )

    def get_prefix(self, process_name: str) -> str:
        """A command prefix with which the process gets SIGTERM when `ros2 launch` exits, even if that was killed.

        It includes the user's `--launch-prefix`, which a process with an explicit prefix would ignore.
        """
        is_selected = re.match(self.arguments.get("launch-prefix-filter", ""), process_name)
        user_prefix = self.arguments.get("launch-prefix", "") if is_selected else ""
        return f"setpriv --pdeathsig TERM {user_prefix}"
