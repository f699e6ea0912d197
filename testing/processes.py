"""Starts and inspects a test's processes."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil


def is_running(process):
    """False for a zombie too: an orphan stays one where the init process does not reap it."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def run_process_group(command, log_path, **environment):
    """Yield a `Popen` whose output goes to `log_path`. At the end, interrupt and then kill its process group."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | environment
    with log_path.open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, process_group=0
        )
    try:
        yield process
    finally:
        # A killed node would stay in the ROS graph, where the next test would find it.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_launch_file(name, log_path, **arguments):
    """`run_process_group` for `ros2 launch policies NAME`."""
    launch_arguments = [f"{key}:={value}" for key, value in arguments.items()]
    return run_process_group(["ros2", "launch", "policies", name, *launch_arguments], log_path)
