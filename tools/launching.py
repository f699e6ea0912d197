"""Runs `understudy`, and `ros2 launch` in the background."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def run_understudy(*arguments: object, core: int | None = None) -> dict[str, Any]:
    taskset_prefix = [] if core is None else ["taskset", "--cpu-list", str(core)]
    process = subprocess.run([*taskset_prefix, "understudy", *map(str, arguments), "--json"], stdout=subprocess.PIPE)
    if process.returncode:
        sys.exit(f"Stopped at: understudy {' '.join(map(str, arguments))}")
    return json.loads(process.stdout)


def create_launch_command(file: str, arguments: Mapping[str, object]) -> list[str]:
    return ["ros2", "launch", "policies", file, *(f"{name}:={value}" for name, value in arguments.items())]


def create_trials_command(**settings: object) -> list[str]:
    arguments = [argument for name, value in settings.items() for argument in ("-p", f"{name}:={value}")]
    return ["ros2", "run", "robot_sim", "trials", "--ros-args", *arguments]


@contextmanager
def launch_graph(
    file: str, arguments: Mapping[str, object], log_path: Path, prefix: Sequence[str] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    """The launch gets SIGINT when the block ends."""
    with log_path.open("a") as output:
        command = [*prefix, *create_launch_command(file, arguments)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        process.wait()
