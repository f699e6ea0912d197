"""Runs the launched graph in simulation under random faults, and checks limits, memory and latency."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
import rclpy
import typer

from policy_core.cli.console import log_info, print_result
from policy_core.cli.main import run_script
from policy_core.cli.options import JsonFlag
from tools.launching import launch_graph
from tools.soak_client import MAX_LIMIT_FRACTION, ROBOT, SoakTestClient

MAX_MEMORY_GROWTH = 1.05
MAX_LATENCY_GROWTH = 1.25
_KILL_FRACTION = 0.15
"""Processes are killed only in this initial fraction of the run. A later restart would hide a leak."""
_EARLY_INTERVAL = (0.2, 0.4)
_LATE_INTERVAL = (0.8, 1.0)


def _summarize_results(client: SoakTestClient, start: float, seconds: float) -> dict[str, Any]:
    errors = [
        f"{quantity} reached {fraction:.4f} of its limit"
        for quantity, fraction in client.limit_fractions.items()
        if fraction > MAX_LIMIT_FRACTION
    ]
    errors += client.errors
    trends = {}
    for name, points in client.measurements.items():
        times, values = np.transpose(points)
        parts = [
            values[(times > start + seconds * low) & (times <= start + seconds * high)]
            for low, high in (_EARLY_INTERVAL, _LATE_INTERVAL)
        ]
        if not all(map(len, parts)):
            errors.append(f"{name} has too few readings; run for longer")
            continue
        early, late = (float(np.median(part)) for part in parts)
        trends[name] = {"early": early, "late": late}
        if late > early * (MAX_MEMORY_GROWTH if name.endswith("MB") else MAX_LATENCY_GROWTH):
            errors.append(f"{name} grew from {early:.4g} to {late:.4g}")
    counts = {"faults": dict(client.fault_counts), "attempts": dict(client.outcomes), "commands": client.command_count}
    if not client.command_count:
        errors.append("no command was received")
    return counts | {"share_of_limits": dict(client.limit_fractions), "medians": trends, "problems": errors}


def run_soak_test(
    minutes: Annotated[float, typer.Option(min=1)] = 30, seed: int = 0, as_json: JsonFlag = False
) -> None:
    """The exit status is 1 if a limit was exceeded, a fault went unnoticed, or memory or latency grew."""
    with tempfile.TemporaryDirectory() as directory:
        for command in (
            ["convert", "bags/hyundai_left_sample", "--robot", ROBOT.name, "--out", f"{directory}/dataset"],
            ["train", "knn_vinn", f"{directory}/dataset", "--out", f"{directory}/policy"],
        ):
            subprocess.run(["understudy", *command], stdout=sys.stderr, check=True)
        log = Path("log/soak.log")
        log.parent.mkdir(exist_ok=True)
        log.unlink(missing_ok=True)
        arguments = {"sim": "true", "controller": "ros2_control", "policy": f"{directory}/policy"}
        with launch_graph(f"{ROBOT.name}.launch.py", arguments, log) as launch_process:
            rclpy.init()
            client = SoakTestClient(psutil.Process(launch_process.pid), seed)
            try:
                client.run_round(False)  # waits for the graph to start
                start = time.monotonic()
                seconds = 60 * minutes
                log_info(f"Running for {minutes:g} minutes. The graph's log is {log}")
                while (elapsed := time.monotonic() - start) < seconds:
                    client.run_round(elapsed < _KILL_FRACTION * seconds)
            finally:
                for process in client.restarted_processes:
                    if process.poll() is None:
                        process.terminate()
                psutil.wait_procs(client.restarted_processes)
    summary = _summarize_results(client, start, seconds)
    print_result(summary, as_json)
    raise typer.Exit(bool(summary["problems"]))


if __name__ == "__main__":
    run_script(run_soak_test)
