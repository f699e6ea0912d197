"""`resolve_launch JSON`: validates a launch file's arguments, and prints its `LaunchSettings` as JSON."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from policies.bringup.settings import LaunchSettings
from policy_core.cli.console import escape_control_characters
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import REPLAY_CLOCK, REPLAY_NAMESPACE, SIM_NAMESPACE
from policy_core.robot.topics import list_recorded_topics, list_topic_names
from policy_models.metadata import read_metadata

_DRIVER_NAMESPACES = {"real": "", "sim": SIM_NAMESPACE, "replay": REPLAY_NAMESPACE}


def resolve_settings(robot_file: str, mode: str, namespace: str, policy: str, controller: str) -> LaunchSettings:
    """`mode` is real, sim or replay. `namespace`, `policy` and `controller` are the launch arguments, or empty."""
    robot = load_robot(robot_file)
    driver_namespace = _DRIVER_NAMESPACES[mode]
    if driver_namespace and namespace:
        raise UnderstudyError(f"This graph runs under {driver_namespace}, so it takes no namespace")
    if (absolute_namespace := "/" + namespace.strip("/")) in (SIM_NAMESPACE, REPLAY_NAMESPACE):
        raise UnderstudyError(
            f"The namespace {absolute_namespace} is reserved for sim:=true and replay. Choose another"
        )
    if controller == "ros2_control" and not any(group.command.is_trajectory for group in robot.groups.values()):
        raise UnderstudyError(f"controller:=ros2_control needs a joint_trajectory group, and {robot.name} has none")
    namespace = driver_namespace or namespace
    recorded = list_recorded_topics(robot, namespace, driver_namespace)
    return LaunchSettings(
        robot_name=robot.name,
        fps=robot.fps,
        policy_family=_read_policy_family(Path(policy or robot.policy.directory).expanduser()),
        namespace=namespace,
        driver_namespace=driver_namespace,
        clock_topic=REPLAY_CLOCK if mode == "replay" else "/clock",
        recorded_topics=list_topic_names(recorded),
        has_camera_device=any(camera.device for camera in robot.cameras.values()),
        has_operator=bool(robot.operator or robot.sources),
        has_named_policies=bool(robot.policies),
    )


def _read_policy_family(directory: Path) -> str:
    try:
        return read_metadata(directory).family
    except (UnderstudyError, OSError):
        return "knn_vinn"  # the node keeps running, and reports the error


def main() -> None:
    try:
        print(json.dumps(asdict(resolve_settings(**json.loads(sys.argv[1])))))
    except (UnderstudyError, OSError) as error:
        sys.exit(escape_control_characters(str(error)))
