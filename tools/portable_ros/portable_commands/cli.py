"""The `ros2` command."""

import os
import sys
from pathlib import Path

LAUNCH_ENVIRONMENT = "launch-venv"
"""Beside the workspace's environment. It has only the Python packages that ROS 2 installs."""


def main() -> int | str | None:
    """Runs `ros2 launch` without the workspace's dependencies, as an installed ROS 2 does on the system's Python."""
    prefix = Path(sys.prefix)
    if sys.argv[1:2] == ["launch"] and prefix.name != LAUNCH_ENVIRONMENT:
        script = prefix.with_name(LAUNCH_ENVIRONMENT) / "bin/ros2"
        os.execv(script, [str(script), *sys.argv[1:]])
    from ros2cli.cli import main as run_ros2

    return run_ros2()
