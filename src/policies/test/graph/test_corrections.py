"""One launch for the loop of policy, takeover, conversion, learning and reload; for trials; and for named policies."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionClient
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

import fixtures
from episode_io.read import read_dataset
from launch_fixtures import SMOOTHER, DriverGraphTest, wait_until
from policy_core.trial_log import read_trials
from policy_models.load import load_policy
from policy_ros import qos
from policy_ros.messages import create_joint_state_message
from policy_ros.transport import create_udp_environment
from processes import run_launch_file, run_process_group

DIRECTORY = fixtures.TEMP_DIRECTORY / "corrections"
PICK = DIRECTORY / "pick <b>"
PLACE = DIRECTORY / "place"
POLICY_NODE = "/knn_vinn"
ROBOT_FILE = fixtures.write_robot_file(
    operator={"commands": [{"topic": "/leader"}], "button": {"topic": "/joy", "index": 1}},
    policies={"pick": str(PICK), "place": str(PLACE), "absent": str(DIRECTORY / "absent")},
    groups__arm__joints__shoulder__home=0.2,
    policy__max_unfamiliarity=100.0,
)


@pytest.fixture(scope="module", autouse=True)
def launch_graph():
    for directory in PICK, PLACE:
        shutil.copytree(fixtures.get_knn_policy(), directory)
    with run_launch_file("robot.launch.py", DIRECTORY / "log", robot=ROBOT_FILE, policy=PICK):
        yield


class TestCorrections(DriverGraphTest):
    leader_start_time = None
    is_pressed = False
    arm_stamp = None

    @classmethod
    def create_endpoints(cls):
        super().create_endpoints()
        cls.record_topic(String, "/smoother/source", qos.LATCHED)
        cls.record_topic(String, "/trials/prompt", qos.LATCHED)
        cls.node.create_subscription(String, "/smoother/state", cls.on_smoother_state, qos.LATCHED)
        cls.leader_publisher = cls.node.create_publisher(JointState, "/leader", 10)
        cls.gamepad_publisher = cls.node.create_publisher(Joy, "/joy", 10)
        cls.input_publisher = cls.node.create_publisher(String, "/trials/input", 10)
        cls.node.create_timer(0.02, cls.publish_operator)
        cls.clients = {
            name: ActionClient(cls.node, FollowJointTrajectory, f"/policies/{name}") for name in ("pick", "absent")
        }

    @classmethod
    def on_smoother_state(cls, message):
        cls.arm_stamp = cls.node.get_clock().now().nanoseconds if message.data == "armed" else None

    @classmethod
    def publish_operator(cls):
        """The leader is about 1 rad from the robot, and its elbow rises by 0.3 rad once it has started."""
        travel = min(0.4 * (time.monotonic() - cls.leader_start_time), 0.3) if cls.leader_start_time else 0
        cls.leader_publisher.publish(create_joint_state_message(fixtures.JOINTS, 0, np.array([-0.7, 1 + travel, 1])))
        cls.gamepad_publisher.publish(Joy(buttons=[0, int(cls.is_pressed)]))

    def reset_driver(self):
        super().reset_driver()

        def create_frame(now):
            """As in a demonstration, the background brightens with the time since the start."""
            image = fixtures.create_image(0.6, min((now - (self.arm_stamp or now)) / 1e9, 1.95))
            image[0, 0] = now // 10**7 % 256  # Otherwise the camera would count as frozen.
            return now, image

        self.driver.create_frame = create_frame

    def wait_for_message(self, topic, text):
        messages = self.messages[topic]
        wait_until(
            lambda: messages and messages[-1].data == text, lambda: f"{text}: {messages[-3:]} {self.statuses}", 60
        )

    def answer_prompt(self, prompt, answer):
        self.wait_for_message("/trials/prompt", prompt)
        wait_until(self.input_publisher.get_subscription_count, "the trials to subscribe")
        self.messages["/trials/prompt"].clear()
        self.input_publisher.publish(String(data=answer))

    @contextmanager
    def run_trials(self, directory, *arguments):
        command = ["ros2", "run", "policies", "trials", "--robot", ROBOT_FILE, "--out", directory, *arguments]
        self.messages["/trials/prompt"].clear()
        with run_process_group(command, directory.with_suffix(".log")) as process:
            yield process

    def send_goal(self, name, **fields):
        assert self.clients[name].wait_for_server(60)
        future = self.clients[name].send_goal_async(FollowJointTrajectory.Goal(**fields))
        return wait_until(future.result, "the goal's response")

    def get_result(self, goal_handle):
        response = wait_until(goal_handle.get_result_async().result, "the result", 60)
        return response.status, response.result.error_string.partition(":")[0]

    def take_over(self):
        self.wait_for_shoulder(0.3)
        type(self).is_pressed = True
        self.wait_for_status(SMOOTHER, "operator has control")
        self.wait_for_message("/smoother/source", "operator")
        time.sleep(0.3)
        start = self.driver.positions.copy()
        type(self).leader_start_time = time.monotonic()
        time.sleep(1.3)
        assert self.driver.positions - start == pytest.approx([0, 0.45, 0], abs=0.05)
        type(self).is_pressed = False
        self.wait_for_message("/smoother/source", "policy")
        time.sleep(0.3)

    def test_trials_are_logged_and_a_correction_in_one_is_learned(self):
        directory = DIRECTORY / "trials"
        with self.run_trials(directory, PICK, PLACE, "--trials", "1") as process:
            self.answer_prompt("home", "next")
            self.answer_prompt("start", "next")
            self.take_over()
            self.answer_prompt("running", "success")
            self.driver.assert_stopped_within_limits()
            self.answer_prompt("home", "next")
            self.wait_for_message("/trials/prompt", "start")
            assert self.driver.positions[0] == pytest.approx(0.2, abs=1e-3)
            self.reset_driver()
            self.answer_prompt("start", "next")
            self.answer_prompt("outcome", "failure")
            assert process.wait(60) == 0
        trials = read_trials(directory / "trials.jsonl")
        assert {trial.policy for trial in trials} == {str(PICK), str(PLACE)}
        actual = [(trial.outcome, trial.stop_cause, trial.intervened) for trial in trials]
        assert actual == [("success", "operator", True), ("failure", "done", False)]
        assert "pick" not in directory.with_suffix(".log").read_text().partition("policies:")[0]
        report = (directory / "trials.html").read_text()
        assert report.count("<video") == 2 and "not significant" in report and "pick &lt;b&gt;" in report

        dataset = shutil.copytree(fixtures.get_dataset(), DIRECTORY / "dataset")
        fixtures.call_command("convert", directory / "bags", "--robot", ROBOT_FILE, "--out", dataset)
        corrected, failed = read_dataset(dataset).episodes[-2:]
        assert (corrected.origin.outcome, failed.origin.outcome) == ("success", "failure")
        is_operator = corrected.extra_features["intervention"].values.ravel().astype(int)
        assert [change for change in np.diff(is_operator) if change] == [1, -1]
        policy_directory = Path(trials[-1].policy)
        assert fixtures.call_command("bank", "add", policy_directory, dataset)["added"] == [corrected.index]
        self.wait_for_status(POLICY_NODE, "loading")
        self.wait_for_status(POLICY_NODE, "running")
        bank = load_policy(policy_directory).bank
        correction = bank.actions[bank.episodes == bank.episodes[-1]]
        assert (
            np.ptp(correction, axis=0) == pytest.approx([0, 0.45, 0], abs=0.05) and len(correction) < is_operator.sum()
        )

    def test_interrupted_trial_disarms_and_is_not_logged_and_one_that_never_started_has_no_bag(self):
        with self.run_trials(DIRECTORY / "interrupted", PLACE, "--no-home") as process:
            self.answer_prompt("start", "next")
            self.input_publisher.publish(String(data="stop"))
            self.answer_prompt("start", "next")
            self.wait_for_shoulder(0.23)
            psutil.Process(process.pid).children()[0].terminate()
            assert process.wait(20) == 0
        assert self.get_status(SMOOTHER).state == "disarmed" and not (DIRECTORY / "interrupted/trials.jsonl").exists()
        assert len(list(DIRECTORY.glob("interrupted/bags/*/"))) == 1

    def test_documented_program_runs_two_policies_in_turn(self):
        manual = (Path(__file__).parents[4] / "docs/trials.md").read_text()
        (program,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
        with create_udp_environment() as environment:
            command = [sys.executable, "-c", program]
            output = subprocess.check_output(command, text=True, timeout=120, env=os.environ | environment)
        assert output.splitlines() == ["pick done", "place done"] and len(program.splitlines()) <= 15
        assert self.get_status(SMOOTHER).state == "disarmed"

    def test_goal_is_cancelled_limited_or_refused(self):
        goal_handle = self.send_goal("pick")
        self.wait_for_shoulder(0.23)
        assert not self.send_goal("absent").accepted
        goal_handle.cancel_goal_async()
        assert self.get_result(goal_handle) == (GoalStatus.STATUS_CANCELED, "operator")
        self.driver.assert_stopped_within_limits()
        time_limit = Duration(nanosec=200_000_000)
        goal_handle = self.send_goal("pick", goal_time_tolerance=time_limit)
        assert self.get_result(goal_handle) == (GoalStatus.STATUS_ABORTED, "time_limit")
        assert self.get_result(self.send_goal("absent")) == (GoalStatus.STATUS_ABORTED, "refused")
        assert not self.send_goal("pick", trajectory=JointTrajectory(points=[JointTrajectoryPoint()])).accepted

    def test_policy_disarms_when_done_only_if_asked_to(self):
        self.start_policy()
        wait_until(lambda: any(x.value == "done" for x in self.statuses[POLICY_NODE].values), "the policy to be done")
        assert self.get_status(SMOOTHER).state == "armed"
        self.reset_robot()
        assert self.set_parameter(POLICY_NODE, "disarm_when_done", True).successful
        self.start_policy()
        self.wait_for_message("/smoother/source", "")
        self.wait_for_status(SMOOTHER, "disarmed and ready")
        assert self.set_parameter(POLICY_NODE, "disarm_when_done", False).successful
