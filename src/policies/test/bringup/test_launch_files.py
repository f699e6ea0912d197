"""Every launch file under `ros2 launch`, whose Python has only what ROS 2 installs."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import fixtures
from launch_fixtures import wait_until
from processes import is_running, run_launch_file

LAUNCH_DIRECTORY = Path(__file__).parents[2] / "launch"
GRAPH = ["camera_ingest", "trajectory_smoother", "knn_vinn", "monitor"]
CASES = {
    "farm_uf850.launch.py": (["sim:=true"], [*GRAPH, "simulator"]),
    "hyundai_left.launch.py": (
        ["sim:=true", "controller:=ros2_control"],
        [*GRAPH, "simulator", "spawn_controllers", "ros2_control_node"],
    ),
    "iris.launch.py": ([], GRAPH),
    "record.launch.py": (["robot:=iris"], ["recorder", "episode_keys"]),
    "replay.launch.py": (["robot:=iris", "bag:=missing"], [*GRAPH, "scorer"]),
    "robot.launch.py": (["robot:=iris", "side:=robot"], GRAPH[:2]),
}


def run_launch(directory, *arguments):
    command = ["ros2", "launch", *arguments]
    result = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def get_started_processes(output):
    return sorted(line.split("[")[2].rpartition("-")[0] for line in output.splitlines() if "process started" in line)


@contextmanager
def start_launch(directory, ready_text, name, **arguments):
    """Yield the launch process and its children, once its output contains `ready_text`."""
    with run_launch_file(name, log := directory / "log", **arguments) as launch:
        wait_until(lambda: ready_text in log.read_text(), log.read_text, 60)
        yield launch, psutil.Process(launch.pid).children()


def test_launch_python_lacks_the_nodes_dependencies(tmp_path):
    (tmp_path / "probe.launch.py").write_text("import openvino\n")
    status, output = run_launch(tmp_path, "probe.launch.py")
    assert status == 1 and "No module named 'openvino'" in output


@pytest.mark.parametrize("name", sorted(path.name for path in LAUNCH_DIRECTORY.glob("*.launch.py")))
def test_launch_file_starts_its_processes(name, tmp_path):
    arguments, expected = CASES[name]
    # With this prefix every process exits at once, and so does the launch.
    _, output = run_launch(tmp_path, "policies", name, *arguments, "launch-prefix:=true")
    assert get_started_processes(output) == sorted(expected), output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["robot.launch.py", f"robot:={fixtures.write_robot_file(fps='fast')}"], "my röbot.yaml: fps: "),
        (["record.launch.py", "robot:=missing.yaml"], "No robot 'missing.yaml'"),
        (["iris.launch.py", "sim:=true", "controller:=ros2_control"], "needs a joint_trajectory group"),
        (["iris.launch.py", "teleop:=true"], "needs the robot file's `operator`"),
    ],
)
def test_invalid_input_is_reported_once_and_starts_nothing(arguments, expected, tmp_path):
    status, output = run_launch(tmp_path, "policies", *arguments)
    assert status == 1 and output.count(expected) == 1, output
    assert "Traceback" not in output and not get_started_processes(output)


def test_recording_fails_when_one_of_its_nodes_does(tmp_path):
    failing_node = ["launch-prefix:=false", "launch-prefix-filter:=episode_keys"]
    status, output = run_launch(tmp_path, "policies", "record.launch.py", "robot:=iris", *failing_node)
    assert status == 1 and "The recording failed: see the error from episode_keys" in output, output


def test_no_process_outlives_a_launch_that_is_killed_during_startup(tmp_path):
    arguments = {"sim": "true", "controller": "ros2_control"}
    with start_launch(tmp_path, "[monitor-7]: process started", "hyundai_left.launch.py", **arguments) as (
        launch,
        nodes,
    ):
        wait_until(lambda: all(node.name() != "setpriv" for node in nodes), "the nodes to be executed")
        launch.kill()
        assert len(nodes) == 7
        wait_until(lambda: not any(map(is_running, nodes)), "the nodes to exit")


def test_recording_is_closed_when_its_terminal_hangs_up(tmp_path):
    bag = tmp_path / "bag"
    with start_launch(tmp_path, "Subscribed to topic", "record.launch.py", robot="iris", out=bag) as (launch, nodes):
        os.killpg(launch.pid, signal.SIGHUP)
        wait_until(lambda: not any(map(is_running, nodes)), "the recorder to exit")
    assert (bag / "metadata.yaml").is_file()
