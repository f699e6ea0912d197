"""What a launch file needs from the robot file and the policy.

`ros2 launch` runs on the system's Python, so this module and its importers use only the standard library and ROS 2.
The files are read by the executable `resolve_launch`, on the nodes' Python.
"""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ament_index_python import get_package_prefix

from policy_core.errors import UnderstudyError


@dataclass(frozen=True)
class LaunchSettings:
    robot_name: str
    fps: int
    policy_family: str
    namespace: str
    driver_namespace: str
    """The prefix of every driver topic. Empty for a real robot."""
    clock_topic: str
    recorded_topics: list[str]
    has_camera_device: bool
    has_operator: bool
    has_named_policies: bool


def create_record_command(bag_directory: Path, topics: list[str]) -> list[str]:
    return ["ros2", "bag", "record", "--disable-keyboard-controls", "-o", str(bag_directory), "--topics", *topics]


def load_launch_settings(**arguments: str) -> LaunchSettings:
    """Call `resolver.resolve_settings` with `arguments`, and raise its `UnderstudyError`."""
    executable = f"{get_package_prefix('policies')}/lib/policies/resolve_launch"
    # In a separate process group, so that Ctrl-C reaches only `ros2 launch`.
    result = subprocess.run([executable, json.dumps(arguments)], capture_output=True, text=True, process_group=0)
    if result.returncode:
        raise UnderstudyError(result.stderr.strip())
    return LaunchSettings(**json.loads(result.stdout))
