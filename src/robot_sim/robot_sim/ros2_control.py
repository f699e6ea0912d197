"""A ros2_control configuration for a robot file: mock hardware, and one trajectory controller per group."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from policy_core.errors import UnderstudyError
from policy_core.robot.schema import JointGroupConfig, RobotConfig, get_driver_topic


@dataclass(frozen=True)
class ControllerSpec:
    type: str
    node_name: str
    """Fully qualified."""
    parameters: Mapping[str, object]
    remappings: Mapping[str, str]

    def get_ros_arguments(self) -> list[str]:
        namespace, _, name = self.node_name.rpartition("/")
        remappings = {"__ns": namespace or "/", "__node": name, **self.remappings}
        arguments = ["--ros-args"]
        for source, target in remappings.items():
            arguments += ["-r", f"{source}:={target}"]
        for key, value in self.parameters.items():
            arguments += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
        return arguments


def get_trajectory_groups(robot: RobotConfig) -> dict[str, JointGroupConfig]:
    groups = {name: group for name, group in robot.groups.items() if group.command.is_trajectory}
    if not groups:
        raise UnderstudyError(f"controller:=ros2_control needs a joint_trajectory group, and {robot.name} has none")
    return groups


def configure_trajectory_controller(group: JointGroupConfig, namespace: str) -> ControllerSpec:
    """It subscribes to the group's command topic under `namespace`. Only its required parameters are set."""
    topic = "/" + get_driver_topic(group.command.topic, namespace).lstrip("/")
    parent, _, name = topic.rpartition("/")
    return ControllerSpec(
        type="joint_trajectory_controller/JointTrajectoryController",
        node_name=parent if name == "joint_trajectory" and parent != namespace else f"{topic}_controller",
        parameters={
            "joints": list(group.joints),
            "command_interfaces": ["position"],
            "state_interfaces": ["position", "velocity"],
        },
        remappings={"~/joint_trajectory": topic},
    )


def create_urdf(robot: RobotConfig, initial_positions: Mapping[str, float]) -> str:
    """The trajectory groups' joints on mock hardware, in the drivers' units. A joint starts at 0 by default."""
    root = Element("robot", name=robot.name)
    SubElement(root, "link", name="base")
    system = SubElement(root, "ros2_control", name="mock_hardware", type="system")
    hardware = SubElement(system, "hardware")
    SubElement(hardware, "plugin").text = "mock_components/GenericSystem"
    SubElement(hardware, "param", name="calculate_dynamics").text = "true"
    for group in get_trajectory_groups(robot).values():
        factor = group.command.factor
        for name, joint in group.joints.items():
            SubElement(root, "link", name=f"{name}_link")
            element = SubElement(root, "joint", name=name, type="revolute")
            SubElement(element, "parent", link="base")
            SubElement(element, "child", link=f"{name}_link")
            lower, upper, velocity = (str(limit / factor) for limit in (*joint.position, joint.velocity))
            SubElement(element, "limit", lower=lower, upper=upper, velocity=velocity, effort="0")
            interfaces = SubElement(system, "joint", name=name)
            SubElement(interfaces, "command_interface", name="position")
            for interface, value in ("position", initial_positions.get(name, 0) / factor), ("velocity", 0):
                state = SubElement(interfaces, "state_interface", name=interface)
                SubElement(state, "param", name="initial_value").text = str(value)
    return tostring(root, encoding="unicode")
