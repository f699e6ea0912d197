"""The whole workflow, in simulation: record, convert, train, and deploy through `ros2 launch`."""

import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.main import run_script
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_models.metadata import METADATA_FILE
from tools.launching import create_launch_command, create_trials_command, launch_graph

MARKER = "made-by-demo"
"""The demo replaces only directories that contain this file."""

PLANS = {"hyundai_left": ("knn_vinn", 100), "farm_uf850": ("patch_policy", 160), "iris": ("cvae_act", 300)}
"""The policy to train for every robot, and the demonstrations to record."""


def _print_step(title: str, *command: object) -> list[str]:
    arguments = list(map(str, command))
    print(f"\n== {title}\n$ {shlex.join(arguments)}", flush=True)
    return arguments


def _run_step(title: str, *command: object) -> None:
    if subprocess.run(_print_step(title, *command)).returncode:
        sys.exit(f"The demo stopped at: {title}")


def _is_replaceable(directory: Path) -> bool:
    """Whether `directory` is missing, or is exactly what an earlier demo wrote."""
    if not directory.exists():
        return True
    metadata = (directory / METADATA_FILE).read_bytes() if (directory / METADATA_FILE).is_file() else b""
    return (directory / MARKER).is_file() and (directory / MARKER).read_bytes() == metadata


def run_demo(
    robot: str = "hyundai_left",
    episodes: Annotated[int | None, typer.Option(min=3, help="Demonstrations to record.")] = None,
    trials: Annotated[int, typer.Option(min=1, help="Trials of the launch_graph policy.")] = 8,
) -> None:
    """Record, convert, train and deploy, in simulation."""
    start = time.monotonic()
    name = load_robot(robot).name
    if name not in PLANS:
        raise UnderstudyError(f"There is no demo for {name}. Expected one of: {', '.join(PLANS)}")
    family = PLANS[name][0]
    episodes = episodes or PLANS[name][1]
    demo_directory = Path("demo", name)
    policy = Path("models", name)
    if not _is_replaceable(demo_directory):
        raise UnderstudyError(f"{demo_directory} was not made by the demo, which needs that path. Move it")
    shutil.rmtree(demo_directory, ignore_errors=True)
    demo_directory.mkdir(parents=True)
    (demo_directory / MARKER).touch()
    if not _is_replaceable(policy):
        print(f"{policy} was not written by the demo, so the demo's policy goes to {demo_directory / 'policy'}")
        policy = demo_directory / "policy"
    bags = demo_directory / "bags"
    dataset = demo_directory / "dataset"
    video = demo_directory / "trials.mp4"
    log = demo_directory / "launch.log"

    record_options = "--robot", robot, "--episodes", episodes, "--no-masks", "--out", bags
    _run_step("1/5 Record", "understudy", "sim", "record", *record_options)
    _run_step("2/5 Convert", "understudy", "convert", bags, "--robot", robot, "--out", dataset)
    holdout = max(episodes // 30, 1)
    _run_step("3/5 Train", "understudy", "train", family, dataset, "--holdout", holdout, "--out", policy, "--overwrite")
    shutil.copyfile(policy / METADATA_FILE, policy / MARKER)
    _run_step("4/5 Evaluate", "understudy", "eval", policy, dataset, "--report", demo_directory / "report.html")
    launch_file = f"{name}.launch.py"
    arguments = {"sim": "true", "policy": policy}
    if robot != name:
        launch_file = "robot.launch.py"
        arguments = {"robot": robot} | arguments
    _print_step(f"5/5 Deploy (log: {log})", *create_launch_command(launch_file, arguments))
    with launch_graph(launch_file, arguments, log):
        _run_step("Trials", *create_trials_command(robot=robot, trials=trials, video=video))
    print(f"Video: {video}\nReport: {demo_directory / 'report.html'}\nPolicy: {policy}")
    print(f"Time: {(time.monotonic() - start) / 60:.1f} minutes")


if __name__ == "__main__":
    run_script(run_demo)
