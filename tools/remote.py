"""Runs the policy and the smoother in two network namespaces with a slow link between them, and then cuts it."""

import fcntl
import os
import queue
import struct
import subprocess
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import numpy as np
import rclpy
import typer

from policy_core.cli.console import log_info, print_result
from policy_core.cli.main import run_script
from policy_core.cli.options import JsonFlag
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_models.metadata import read_metadata
from robot_sim.nodes.trials import TrialClient
from robot_sim.tasks.builtin import create_builtin_task
from tools.launching import launch_graph

_TUNSETIFF = 0x400454CA
_TAP_WITHOUT_HEADER = 0x1002


def _create_host(address: str) -> int:
    """Move this thread to a new network namespace. Returns the file descriptor of its only interface, a TAP."""
    try:
        os.unshare(os.CLONE_NEWNET)
        tap = os.open("/dev/net/tun", os.O_RDWR)
    except OSError as error:
        raise UnderstudyError(f"Making a network namespace needs root, and /dev/net/tun: {error}") from None
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH", b"tap0", _TAP_WITHOUT_HEADER))
    commands = "link set lo up", f"address add {address}/24 dev tap0", "link set tap0 up", "route add default dev tap0"
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
    return tap


def _start_relay(source: int, target: int, delay: float, cut_event: threading.Event) -> None:
    packets: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read_packets() -> None:
        while packet := os.read(source, 2048):
            packets.put((time.monotonic() + delay, packet))

    def write_packets() -> None:
        for due_time, packet in iter(packets.get, None):
            if (remaining_seconds := due_time - time.monotonic()) > 0:
                time.sleep(remaining_seconds)
            if not cut_event.is_set():
                os.write(target, packet)

    for loop in read_packets, write_packets:
        threading.Thread(target=loop, daemon=True).start()


def run_remote_test(
    policy: Annotated[Path, typer.Argument(help="A policy for a simulated robot.")],
    trials: Annotated[int, typer.Option(min=1)] = 8,
    delay: Annotated[float, typer.Option(min=0, max=1, help="Seconds, in each direction.")] = 0.05,
    as_json: JsonFlag = False,
) -> None:
    """Count the policy's successes across the link, and time the stop when it is cut."""
    robot = load_robot(read_metadata(policy).robot or "")
    cut_event = threading.Event()
    log = Path("log/remote.log")
    log.parent.mkdir(exist_ok=True)
    log.unlink(missing_ok=True)
    with ExitStack() as stack:
        taps = []
        for side, address in ("policy", "10.0.0.1"), ("robot", "10.0.0.2"):
            taps.append(_create_host(address))
            os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"  # which has only these two hosts
            arguments = {"robot": robot.name, "policy": policy, "sim": "true", "side": side}
            stack.enter_context(launch_graph("robot.launch.py", arguments, log))
        for source, target in taps, reversed(taps):
            _start_relay(source, target, delay, cut_event)
        rclpy.init()
        client = TrialClient()
        outcomes = []
        task = create_builtin_task(robot)
        for trial_number in range(1, trials + 1):
            outcomes.append(client.run_trial(task.time_limit).outcome)
            log_info(f"Trial {trial_number} of {trials}: {outcomes[-1]}")
        client.start_trial()
        client.wait_until(1)
        cut_event.set()
        start = time.monotonic()
        has_stopped = client.wait_until(5, lambda: not client.is_armed)
        seconds = time.monotonic() - start
        client.wait_until(3)
        displacements = np.abs(np.diff(np.array(client.qpos_history)[:, 1:7], axis=0)).max(axis=1)
        is_at_rest = has_stopped and bool(displacements[-5:].max() < 1e-4 < displacements.max())
        status = f"fault: {fault.message}" if (fault := client.stop_trial()) else "disarmed"
        result = {"seconds_to_brake": seconds, "came_to_rest": is_at_rest, "smoother": status}
    print_result({"successes": outcomes.count("success"), "trials": trials, "after_the_cut": result}, as_json)
    raise typer.Exit(not is_at_rest)


if __name__ == "__main__":
    run_script(run_remote_test)
