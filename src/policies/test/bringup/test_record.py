"""Recording on a terminal, as an operator does it."""

import functools
import os
import pty
import subprocess
import threading
import time
from contextlib import suppress

import launch_testing
import numpy as np
import pytest
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

import fixtures
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.corrections import select_demonstrations
from episode_io.read import read_dataset
from launch_fixtures import SMOOTHER, FakeDriver, GraphTest, create_test_description, wait_until
from policy_core.chunk import Chunk
from policy_core.robot.loader import load_robot
from policy_ros.messages import create_trajectory_message


@pytest.mark.launch_test
def generate_test_description():
    return create_test_description(launch_testing.util.KeepAliveProc())


class TestRecord(GraphTest):
    def start_on_terminal(self, name, **arguments):
        """Returns the launch's process, and a function that presses a key and waits for an output."""
        keyboard, terminal = pty.openpty()
        output = bytearray()
        command = ["setsid", "--ctty", "ros2", "launch", "policies", name]
        command += [f"{key}:={value}" for key, value in arguments.items()]
        launch = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal)
        self.addCleanup(lambda: launch.poll() is None and os.write(keyboard, b"\x03"))
        os.close(terminal)

        def read_terminal():
            with suppress(OSError):
                while True:
                    output.extend(os.read(keyboard, 4096))

        def press_key(key, expected_output):
            output.clear()
            os.write(keyboard, key)
            wait_until(lambda: expected_output in output, lambda: f"{expected_output}: {output.decode()}")

        threading.Thread(target=read_terminal, daemon=True).start()
        return launch, press_key

    def test_keys_start_end_and_discard_episodes(self):
        bag = fixtures.TEMP_DIRECTORY / "my bägs/monday"
        launch, press_key = self.start_on_terminal("record.launch.py", robot=fixtures.write_robot_file(), out=bag)
        self.wait_for_status("/episode_keys", "waiting: nothing is being recorded on /arm/state", 40)
        press_key(b"s", b"Not started")
        driver = self.get_driver()
        self.wait_for_status("/episode_keys", "ready. Keys")
        for position, end_key in (0.1, b"e"), (0.2, b"d"), (0.3, b"E"):
            driver.positions[:] = position
            time.sleep(0.2)
            press_key(b"s", b"started")
            time.sleep(0.6)
            press_key(end_key, b"discarded" if end_key == b"d" else b"ended")
            time.sleep(0.1)
        pedal = self.node.create_publisher(String, "/episode", 10)
        wait_until(lambda: pedal.get_subscription_count() == 2, "the recorder and the keys to subscribe")
        for marker in "start", "stop":
            pedal.publish(String(data=marker))
            time.sleep(0.4)
        press_key(b"q", b"with 3 episodes")
        assert launch.wait(20) == 0
        convert_sources([bag], fixtures.create_robot(), fixtures.TEMP_DIRECTORY / "recorded")
        episodes = read_dataset(fixtures.TEMP_DIRECTORY / "recorded").episodes
        assert [np.unique(episode.state).tolist() for episode in episodes] == [
            [pytest.approx(position)] for position in (0.1, 0.3, 0.3)
        ]

    def test_teleoperation_is_recorded_as_a_demonstration(self):
        bag = fixtures.TEMP_DIRECTORY / "teleoperation"
        operator = {"commands": [{"topic": "/servo", "type": "joint_trajectory"}], "button": {"topic": "/pedal"}}
        robot_file = fixtures.write_robot_file(operator=operator)
        launch, press_key = self.start_on_terminal("robot.launch.py", robot=robot_file, teleop="true", record=bag)
        driver = self.get_driver()
        driver.reset()
        publisher = self.node.create_publisher(JointTrajectory, "/servo", 10)
        self.arm_when_ready()
        self.wait_for_status(SMOOTHER, "waiting for the operator")
        self.wait_for_status("/episode_keys", "t take over")
        press_key(b"t", b"operator has control")
        press_key(b"s", b"started")
        target = Chunk(0, np.array([0.6]), np.array([[0.5]]))
        publisher.publish(create_trajectory_message(["shoulder"], target))
        wait_until(lambda: abs(driver.positions[0] - 0.5) < 1e-3, lambda: driver.positions)
        press_key(b"y", b"Episode 1 ended in success")
        time.sleep(0.2)
        press_key(b"q", b"with 1 episodes")
        assert launch.wait(20) == 0
        driver.assert_stopped_within_limits()
        convert_sources([bag], load_robot(robot_file), fixtures.TEMP_DIRECTORY / "teleoperated")
        (episode,) = select_demonstrations(read_dataset(fixtures.TEMP_DIRECTORY / "teleoperated")).episodes
        assert not episode.is_correction and episode.is_commanded and episode.origin.outcome == "success"
        assert np.ptp(episode.action, axis=0) == pytest.approx([0.3, 0, 0], abs=0.04)

    @classmethod
    @functools.cache
    def get_driver(cls):
        return FakeDriver(cls.node)
