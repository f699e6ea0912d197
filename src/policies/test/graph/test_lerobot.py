"""Checkpoints that the real LeRobot trains on a converted dataset, through the nodes and the commands."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import DriverGraphTest, wait_until
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import link_tree
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from processes import run_launch_file

PYTHON = Path(os.environ.get("UNDERSTUDY_LEROBOT_PYTHON", "missing"))
DIRECTORY = fixtures.TEMP_DIRECTORY / "lerobot"
ACT = DIRECTORY / "act/checkpoints/last"
DIFFUSION = DIRECTORY / "diffusion/checkpoints/last/pretrained_model"
ROBOT_FILE = fixtures.write_robot_file()
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="needs LeRobot: ./run lerobot")


@pytest.fixture(scope="module", autouse=True)
def lerobot_process():
    shutil.copytree(fixtures.get_dataset(), DIRECTORY / "dataset")
    command = [PYTHON, "-I", Path(__file__).with_name("lerobot_side.py")]
    with subprocess.Popen(command, cwd=DIRECTORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        assert pickle.load(process.stdout) == "trained"
        TestNode.lerobot_process = process
        yield


@pytest.fixture(scope="class")
def graph():
    with run_launch_file("robot.launch.py", DIRECTORY / "log", robot=ROBOT_FILE, policy=ACT, task="pour"):
        yield


@pytest.mark.usefixtures("graph")
class TestNode(DriverGraphTest):
    @classmethod
    def create_endpoints(cls):
        super().create_endpoints()
        cls.record_topic(JointTrajectory, "/policy/chunk")

    def compare_with_lerobot(self, directory):
        frames = {}

        def create_frame(stamp):
            frames[stamp] = np.random.default_rng(stamp).integers(256, size=(96, 128, 3), dtype=np.uint8)
            return stamp, frames[stamp]

        self.driver.create_frame = create_frame
        chunk = self.wait_for_next_chunk()
        stamps = np.array(list(frames))
        observations = [
            {
                "observation.images.top": frames[stamps[np.abs(stamps - stamp).argmin()]],
                "observation.state": self.driver.positions.astype(np.float32),
            }
            for stamp in (chunk.stamp - fixtures.SECOND // 20, chunk.stamp)
        ]
        self.lerobot_process.stdin.write(pickle.dumps((str(directory), observations)))
        expected = np.array(pickle.load(self.lerobot_process.stdout))
        low, high = np.transpose(read_metadata(directory).action_range)
        is_in_range = (expected >= low - (high - low) / 10) & (expected <= high + (high - low) / 10)
        assert is_in_range.mean() > 0.8  # The others are clipped.
        return np.abs(chunk.positions - expected)[is_in_range].max()

    def test_act_and_diffusion_give_lerobots_chunks(self):
        for name, directory in ("act", ACT / "pretrained_model"), ("diffusion", DIFFUSION):
            if name == "diffusion":
                assert self.set_parameter("/lerobot", "folder", str(directory)).successful
            self.wait_for_status("/lerobot", f"{name} on cpu; it has no stop for unfamiliar scenes", 90)
            # Under load, the node may miss the frame before the chunk's.
            assert any(self.compare_with_lerobot(directory) < 1e-4 for _ in range(3)), name

    def test_check_warns_of_the_missing_detector(self):
        command = ["ros2", "run", "policies", "check", "--robot", ROBOT_FILE, "--seconds", "1", "--json"]
        wait_until(lambda: self.get_status("/lerobot").state == "running", "the policy to load", 90)
        assert "no stop for unfamiliar scenes" in str(json.loads(subprocess.check_output(command))["warnings"])


def copy_checkpoint(directory):
    link_tree(ACT / "pretrained_model", directory / "checkpoint")
    return directory / "checkpoint"


def test_moved_checkpoint_is_calibrated_and_evaluated_on_its_excluded_episodes(tmp_path):
    checkpoint = copy_checkpoint(tmp_path)
    with pytest.raises(UnderstudyError, match=r"does not name its joints.*understudy calibrate"):
        read_metadata(checkpoint)
    fixtures.call_command("edit", DIRECTORY / "dataset", "--drop", 0, "--drop", 5, "--out", tmp_path / "other")
    with pytest.raises(UnderstudyError, match="was not trained on"):
        fixtures.call_command("calibrate", checkpoint, tmp_path / "other")
    fixtures.call_command("calibrate", checkpoint, DIRECTORY / "dataset")
    description = fixtures.call_command("inspect", checkpoint)
    assert description.items() >= {"lerobot_type": "act", "knows_scenes": True, "problems": []}.items()
    assert fixtures.call_command("eval", checkpoint, DIRECTORY / "dataset")["episodes"] == [6, 7]


def test_joints_are_matched_by_name():
    robot = fixtures.create_robot_document()
    robot["groups"]["hand"]["joints"]["claw"] = robot["groups"]["hand"]["joints"].pop("grip")
    errors = read_metadata(ACT).check_compatibility(fixtures.create_robot(**robot), is_simulated=False)
    assert errors[0] == "tiny has no joint grip"


def test_checkpoint_cannot_run_code_or_supply_a_pickle(tmp_path, monkeypatch):
    checkpoint = copy_checkpoint(DIRECTORY / "untrusted")
    (checkpoint / "custom_step.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    path = checkpoint / "policy_preprocessor.json"
    content = json.loads(path.read_text())
    content["steps"].append({"class": "custom_step.Step", "config": {"trust_remote_code": True}})
    path.unlink()
    path.write_text(json.dumps(content))
    monkeypatch.chdir(checkpoint)
    with pytest.raises(UnderstudyError, match="custom_step"):
        load_policy(checkpoint)
    assert not (tmp_path / "imported").exists()
    (checkpoint / "model.safetensors").rename(checkpoint / "pytorch_model.bin")
    with pytest.raises(UnderstudyError, match=r"has no model\.safetensors"):
        load_policy(checkpoint)
