"""hyundai_left.launch.py on Jazzy, driving a stand-in for the published rig on Humble."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import fixtures
import hyundai_rig
from bag_to_episodes.bags.bag_writer import BagWriter
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from launch_fixtures import wait_until
from policy_core.commands.setpoints import Setpoints
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import CommandConfig
from policy_training.data.split import DatasetSplit
from policy_training.knn.train_knn import KnnTrainingConfig, train_knn
from processes import is_running

TESTING = Path(hyundai_rig.__file__).parent
HUMBLE = TESTING.parent / ".env/humble"
HAND_COMMAND = CommandConfig(topic=hyundai_rig.HAND_COMMAND_TOPIC, type="multi_dof")
DURATION = 4.0
ARM_TRAVEL_DEGREES = np.array([30.0, -4.0, 0.0, 0.0, 8.0, 0.0])
HAND_TRAVEL = np.array([0.6 if name.endswith("_3") else 0.0 for name in hyundai_rig.HAND_JOINTS])


def get_demonstrated_positions(seconds):
    """The arm in degrees, and the hand in radians. j1 travels further than the error at which the driver latches."""
    progress = np.sin(np.pi / 2 * np.clip(seconds / (DURATION - 1), 0, 1)) ** 2  # within the acceleration limits
    return hyundai_rig.START_DEGREES + progress * ARM_TRAVEL_DEGREES, hyundai_rig.HAND_START + progress * HAND_TRAVEL


def write_demonstration(path):
    """With the rig's topics, units, zero stamps and lag."""
    with BagWriter(path) as bag:
        for index in range(round(DURATION * 30)):
            stamp = fixtures.T0 + index * fixtures.SECOND // 30
            arm_target, hand_target = get_demonstrated_positions(index / 30)
            arm, _ = get_demonstrated_positions(index / 30 - hyundai_rig.ARM_LAG)
            _, hand = get_demonstrated_positions(index / 30 - hyundai_rig.HAND_TIME_CONSTANT)
            bag.write_joint_state(hyundai_rig.ARM_STATE_TOPIC, 0, hyundai_rig.ARM_JOINTS, arm, receive_time=stamp)
            bag.write_joint_state(
                hyundai_rig.ARM_COMMAND_TOPIC, 0, hyundai_rig.ARM_JOINTS, arm_target, receive_time=stamp
            )
            bag.write_joint_state(hyundai_rig.HAND_STATE_TOPIC, stamp, hyundai_rig.HAND_JOINTS, hand)
            hand_command = Setpoints.from_positions(hyundai_rig.HAND_JOINTS, stamp, hand_target)
            bag.write_command(hyundai_rig.HAND_COMMAND_TOPIC, HAND_COMMAND, hand_command)
            for topic in hyundai_rig.CAMERA_TOPICS:
                bag.write_image(f"{topic}/compressed", stamp, hyundai_rig.render_image(arm[0], index))
    return path


@pytest.fixture
def policy(tmp_path):
    convert_sources([write_demonstration(tmp_path / "bag")], load_robot("hyundai_left"), tmp_path / "dataset")
    split = DatasetSplit.from_dataset(read_dataset(tmp_path / "dataset"), 0, uses_images=False)
    train_knn(split, tmp_path / "policy", KnnTrainingConfig(neighbor_count=4))
    return tmp_path / "policy"


@pytest.fixture
def start_process(tmp_path, monkeypatch):
    """Start a command in a new process group, with DDS on loopback. Returns it and its stdout's file."""
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(TESTING / "loopback_profile.xml"))
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp")
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SYSTEM_DEFAULT")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    processes = []

    def start_command(*command, **environment):
        output_path = tmp_path / f"{len(processes)}.out"
        with output_path.open("w") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "process_group": 0}
            processes.append(subprocess.Popen(command, env=os.environ | environment, **options))
        return processes[-1], output_path

    yield start_command
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def read_rig_states(start_process):
    """Starts the stand-in: on the portable ROS 2's Humble, or else on the installed ROS 2."""
    environment = {
        "AMENT_PREFIX_PATH": str(HUMBLE),
        "LD_LIBRARY_PATH": str(HUMBLE / "lib"),
        "PYTHONPATH": str(HUMBLE / "rclpy"),
        "ROS_DISTRO": "humble",
    }
    _, output_path = start_process(sys.executable, hyundai_rig.__file__, **environment if HUMBLE.is_dir() else {})

    def read_states():
        return [json.loads(line) for line in output_path.read_text().split("\n")[:-1]]

    return read_states


def test_default_launch_arms_and_moves_the_rig_and_stops_on_sighup(read_rig_states, policy, start_process):
    launch, log = start_process("ros2", "launch", "policies", "hyundai_left.launch.py", f"policy:={policy}")

    def call_arm_service():
        command = ["ros2", "service", "call", "/smoother/arm", "std_srvs/srv/SetBool", "data: true"]
        return "success=True" in subprocess.check_output(command, text=True, timeout=30)

    wait_until(lambda: "disarmed and ready" in log.read_text(), log.read_text, 60)
    assert read_rig_states()[-1]["command_count"] == 0
    wait_until(call_arm_service, log.read_text)
    expected_arm, expected_hand = get_demonstrated_positions(DURATION)

    def get_final_state():
        state = read_rig_states()[-1]
        has_arm_arrived = np.allclose(state["arm_degrees"], expected_arm, rtol=0, atol=4)
        # A policy of one demonstration is inexact: this checks units and joint order, and that other joints stay.
        has_hand_arrived = (np.abs(state["hand_radians"] - expected_hand) < 0.01 + 0.4 * HAND_TRAVEL).all()
        return state if has_arm_arrived and has_hand_arrived else None

    state = wait_until(get_final_state, lambda: f"the final positions: {read_rig_states()[-1]}\n{log.read_text()}")

    # The driver holds its last target, so only a growing command count shows that the smoother is still armed.
    wait_until(lambda: read_rig_states()[-1]["command_count"] > state["command_count"] + 30, log.read_text)
    nodes = psutil.Process(launch.pid).children()
    launch.send_signal(signal.SIGHUP)
    wait_until(lambda: not any(map(is_running, nodes)), "the nodes to exit")
    assert len(nodes) == 4 and not read_rig_states()[-1]["is_latched"]
