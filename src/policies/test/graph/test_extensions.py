"""One launch with an external policy family, sensor, command type and command source."""

import copy
import json
import subprocess
import time

import numpy as np
import pytest
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from episode_io.read import read_dataset
from launch_fixtures import SMOOTHER, DriverGraphTest, wait_until
from plugin_fixtures import WRENCH_SENSOR, enable_plugins
from policy_core.chunk import Observation
from policy_core.robot.loader import load_robot
from policy_evaluation.replay.replayed_bag import ReplayedBag
from policy_models.load import load_policy
from policy_ros import qos
from policy_ros.messages import create_header, create_joint_state_message
from processes import run_launch_file

DIRECTORY = fixtures.TEMP_DIRECTORY / "extensions"
POLICY = DIRECTORY / "policy"
DOCUMENT = fixtures.create_robot_document(
    groups__hand__command={"topic": "/hand/point", "type": "trajectory_point"},
    sensors={"wrist": WRENCH_SENSOR, "flange": WRENCH_SENSOR | {"type": "wrench", "timeout": 2, "max_force": 20}},
    sources={"operator": {"type": "leader"}},
)
ROBOT_FILE = fixtures.write_robot_file(DOCUMENT)


def write_demonstration(path, force):
    """The robot moves in proportion to the constant `force`."""
    with BagWriter(path) as bag:
        for index in range(40):
            stamp = fixtures.T0 + index * fixtures.SECOND // 20
            positions = 0.2 + 0.1 * force * index / 20 * np.array([1.0, -0.6, 0.3])
            bag.write_joint_state("/arm/state", stamp, fixtures.JOINTS[:2], positions[:2])
            bag.write_joint_state("/hand/state", stamp, fixtures.JOINTS[2:], positions[2:])
            bag.write_image("/top/image", stamp, fixtures.create_image(seconds=index / 20))
            message = bag.create_message("geometry_msgs/msg/WrenchStamped", header=bag.create_header(stamp))
            message.wrench.force.z = force
            bag.write_message(WRENCH_SENSOR["topic"], message, stamp)
    return path


@pytest.fixture(scope="module", autouse=True)
def launch_graph():
    with enable_plugins():
        bags = [write_demonstration(DIRECTORY / f"bag {force}", force) for force in (-1.0, 1.0, 2.0)]
        fixtures.call_command(
            "convert", *bags, "--robot", ROBOT_FILE, "--leave-out", "flange", "--out", DIRECTORY / "dataset"
        )
        fixtures.call_command("train", "linear", DIRECTORY / "dataset", "--out", POLICY, "--holdout", 0)
        with run_launch_file("robot.launch.py", DIRECTORY / "log", robot=ROBOT_FILE, policy=POLICY):
            yield


class TestExtensions(DriverGraphTest):
    force = None

    @classmethod
    def create_endpoints(cls):
        super().create_endpoints()
        cls.record_topic(JointTrajectory, "/policy/chunk")
        cls.record_topic(String, "/smoother/source", qos.LATCHED)
        cls.node.create_subscription(JointTrajectoryPoint, "/hand/point", cls.on_hand_command, 100)
        cls.wrench_publisher = cls.node.create_publisher(WrenchStamped, WRENCH_SENSOR["topic"], 10)
        cls.leader_publisher = cls.node.create_publisher(JointState, "/leader/joint_states", 10)
        cls.button_publisher = cls.node.create_publisher(Bool, "/leader/button", 10)
        cls.node.create_timer(0.02, cls.publish_inputs)

    @classmethod
    def on_hand_command(cls, message):
        cls.driver.positions[2] = message.positions[0]

    @classmethod
    def publish_inputs(cls):
        cls.leader_publisher.publish(create_joint_state_message(fixtures.JOINTS, 0, np.array([0.3, 0.3, 0.3])))
        if (force := cls.force) is not None:
            message = WrenchStamped(header=create_header(cls.node.get_clock().now().nanoseconds))
            message.wrench.force.z = force
            cls.wrench_publisher.publish(message)

    def reset_driver(self):
        super().reset_driver()
        type(self).force = 1.0
        self.button_publisher.publish(Bool(data=False))

    def wait_for_source(self, name):
        wait_until(lambda: self.messages["/smoother/source"][-1].data == name, lambda: self.get_status(SMOOTHER))

    def test_external_family_runs_under_its_name_and_reads_the_sensor(self):
        self.wait_for_status("/linear", "running", 60)
        chunks = []
        for force in -1.0, 2.0:
            type(self).force = force
            features = {"observation.wrist": np.array([0, 0, force, 0, 0, 0], np.float32)}
            observation = Observation({"top": fixtures.create_image()}, self.driver.positions, features=features)
            chunks.append(self.wait_for_next_chunk().positions)
            assert chunks[-1] == pytest.approx(load_policy(POLICY).predict(observation).positions, abs=1e-6)
        assert np.abs(chunks[0] - chunks[1]).max() > 0.01

    def test_external_command_type_is_driven_and_a_stale_sensor_stops_the_robot(self):
        self.start_policy()
        wait_until(lambda: self.driver.positions[2] > 0.21, "the hand to move")
        type(self).force = None
        assert self.wait_for_fault(SMOOTHER) == ("policy_not_ready", "policy/status")
        self.wait_for_condition("/linear", "stream_stale", WRENCH_SENSOR["topic"])
        self.driver.assert_stopped_within_limits()

    def test_force_limit_stops_the_robot_and_the_task_changes_only_while_disarmed(self):
        self.start_policy()
        assert "disarm before" in self.set_parameter("/linear", "task", "wipe").reason
        type(self).force = 25.0
        assert self.wait_for_fault(SMOOTHER) == ("force_limit", "flange")
        self.driver.assert_stopped_within_limits()
        wait_until(lambda: self.set_parameter("/linear", "task", "wipe").successful, "the task to change")

    def test_replay_plays_the_sensor(self):
        command = ReplayedBag(DIRECTORY / "bag 1.0", load_robot(ROBOT_FILE)).get_play_command(1)
        assert "/wrist/wrench" in command and "/wrist/wrench:=/replay/wrist/wrench" in command

    def test_check_measures_the_sensor_and_names_a_wrong_command_type(self):
        document = copy.deepcopy(DOCUMENT)
        document["groups"]["arm"]["command"]["type"] = "trajectory_point"
        robot_file = fixtures.write_robot_file(document)
        command = ["ros2", "run", "policies", "check", "--robot", robot_file, "--seconds", "1", "--json"]
        rows = {row["topic"]: row for row in json.loads(subprocess.check_output(command))["topics"]}
        assert rows[WRENCH_SENSOR["topic"]]["hz"] > 8 and not rows[WRENCH_SENSOR["topic"]]["problem"]
        assert "takes trajectory_msgs/msg/JointTrajectory on /arm/command" in rows["/arm/command"]["problem"]
        assert not rows["/hand/point"]["problem"]

    def test_takeover_is_recorded_and_converted_as_an_intervention(self):
        bag = DIRECTORY / "takeover bag"
        marker_publisher = self.node.create_publisher(String, "/episode", 10)
        with run_launch_file("record.launch.py", DIRECTORY / "record log", robot=ROBOT_FILE, out=bag):
            self.wait_for_status("/episode_keys", "ready", 60)
            wait_until(lambda: marker_publisher.get_subscription_count() == 2, "the recorder to subscribe")
            self.start_policy()
            marker_publisher.publish(String(data="start"))
            self.wait_for_source("policy")
            time.sleep(0.3)
            self.button_publisher.publish(Bool(data=True))
            self.wait_for_source("operator")
            wait_until(lambda: np.abs(self.driver.positions - 0.3).max() < 0.002, lambda: self.get_status(SMOOTHER))
            self.button_publisher.publish(Bool(data=False))
            self.wait_for_source("policy")
            self.wait_for_shoulder(0.33)
            marker_publisher.publish(String(data="stop"))
            assert self.set_armed(False).message.startswith("disarmed")
            self.wait_for_source("")
            self.driver.assert_stopped_within_limits()
        fixtures.call_command("convert", bag, "--robot", ROBOT_FILE, "--out", DIRECTORY / "takeover dataset")
        (episode,) = read_dataset(DIRECTORY / "takeover dataset").episodes
        assert (episode.extra_features["observation.wrist"].values[:, 2] == 1).all()
        intervention = episode.extra_features["intervention"].values.ravel().astype(int)
        assert [change for change in np.diff(intervention) if change] == [1, -1]
