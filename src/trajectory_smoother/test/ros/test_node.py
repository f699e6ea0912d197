"""The real node, with this process as both its policy and its robot."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from launch_ros.actions import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import SMOOTHER, DriverGraphTest, create_test_description, wait_until
from policy_core.chunk import Chunk
from policy_ros.messages import create_joint_state_message, create_trajectory_message
from processes import run_process_group

TIMES = np.arange(24) / 20


@pytest.mark.launch_test
def generate_test_description():
    parameters = [{"robot": str(fixtures.write_robot_file(groups__arm__joints__shoulder__position=[-2, 0.9]))}]
    smoother = Node(package="trajectory_smoother", executable="trajectory_smoother", parameters=parameters)
    return create_test_description(smoother), {"smoother": smoother}


class TestSmootherNode(DriverGraphTest):
    @classmethod
    def create_endpoints(cls):
        super().create_endpoints()
        cls.chunk_publisher = cls.node.create_publisher(JointTrajectory, "/policy/chunk", 1)
        cls.stop_publisher = cls.node.create_publisher(Bool, "/smoother/stop", 1)

    def publish_chunk(self, offset=0.0, names=fixtures.JOINTS, velocity=0.4, stamp=None):
        chunk = Chunk(stamp or self.get_time(), TIMES, self.driver.positions + offset + velocity * TIMES[:, None])
        self.chunk_publisher.publish(create_trajectory_message(names, chunk))

    def publish_until(self, predicate, **chunk_options):
        wait_until(lambda: self.publish_chunk(**chunk_options) or predicate(), lambda: self.get_status(SMOOTHER))

    def publish_until_fault(self, **chunk_options):
        """Return the fault's code and subject."""
        self.publish_until(lambda: self.get_status(SMOOTHER).fault, **chunk_options)
        return self.wait_for_fault(SMOOTHER)

    def start_moving(self):
        self.arm_when_ready()
        self.publish_until(lambda: self.driver.positions.min() > 0.3)

    def test_documented_publisher_drives_the_robot(self):
        manual = (Path(__file__).parents[4] / "docs/other-policies.md").read_text()
        (program,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
        state_publisher = self.node.create_publisher(JointState, "/joint_states", 1)

        def publish_state():
            state_publisher.publish(create_joint_state_message(fixtures.JOINTS, self.get_time(), self.driver.positions))

        timer = self.node.create_timer(0.05, publish_state)
        self.node.destroy_publisher(self.chunk_publisher)
        try:
            with run_process_group([sys.executable, "-c", program], fixtures.TEMP_DIRECTORY / "publisher log"):
                wait_until(state_publisher.get_subscription_count, "the program to start")
                self.arm_when_ready()
                wait_until(lambda: np.abs(self.driver.positions - 0.5).max() < 0.01, lambda: self.get_status(SMOOTHER))
        finally:
            timer.cancel()
            type(self).chunk_publisher = self.node.create_publisher(JointTrajectory, "/policy/chunk", 1)
        self.driver.assert_stopped_within_limits()

    def test_missing_joint_is_named_and_prevents_commands(self):
        self.driver.arm_joint_names = ["shoulder"]
        self.wait_for_status(SMOOTHER, "/arm/state gives no position for elbow")
        assert not self.set_armed().success
        self.publish_chunk()
        time.sleep(0.3)
        assert not self.driver.commands

    def test_stale_state_prevents_arming(self):
        self.driver.is_reporting = False
        self.wait_for_condition(SMOOTHER, "stream_stale", "/arm/state")
        assert "/arm/state has been silent" in self.set_armed().message and not self.driver.commands

    def test_distant_first_target_is_rejected(self):
        self.arm_when_ready()
        assert self.publish_until_fault(offset=1.5)[0] == "chunk_jump"
        assert not self.driver.commands

    def test_invalid_chunk_stops_the_robot(self):
        for chunk_options, expected in [
            ({"offset": np.nan}, "NaN"),
            ({"names": ["a", "b", "c"]}, "joint names"),
            ({"offset": 1}, "jump"),
        ]:
            self.start_moving()
            self.publish_chunk(**chunk_options)
            self.wait_for_status(SMOOTHER, expected)
            self.driver.assert_stopped_within_limits()
            assert self.driver.positions.max() < 0.5
            self.reset_robot()

    def test_targets_at_three_times_the_velocity_limit_stop_at_the_position_limit(self):
        self.arm_when_ready()
        self.publish_until(lambda: self.driver.positions[1] > 1.3, velocity=3)
        self.driver.assert_stopped_within_limits()
        assert 0.89 < self.driver.get_commanded_path()[1][:, 0].max() <= 0.9 + 1e-9

    def test_late_chunks_that_disagree_never_reverse_the_arm(self):
        self.arm_when_ready()
        start = self.get_time()
        for step in range(17):
            # The latency grows to 0.3 s: a chunk from before arming would be ignored.
            stamp = max(self.get_time() - 3 * fixtures.SECOND // 10, start + step)
            position = 0.2 + 0.025 * (-1) ** step + 0.3 * (stamp - start) / fixtures.SECOND
            self.publish_chunk(position - self.driver.positions, velocity=0.3, stamp=stamp)
            time.sleep(0.1)
        path = self.driver.get_commanded_path()[1][:, 0]
        assert path[-1] > 0.6 and (np.diff(path) > 0).all()

    def test_suspended_smoother_faults_when_it_resumes(self, smoother):
        self.start_moving()
        os.kill(smoother.process_details["pid"], signal.SIGSTOP)
        time.sleep(0.6)
        self.publish_chunk()
        os.kill(smoother.process_details["pid"], signal.SIGCONT)
        assert self.publish_until_fault() == ("deadline_missed", "")
        self.driver.assert_stopped_within_limits()

    def test_chunk_from_before_arming_is_ignored(self):
        self.start_moving()
        old_stamp = self.get_time()
        self.reset_robot()
        self.arm_when_ready()
        self.publish_chunk(offset=0.1, stamp=old_stamp)
        self.wait_for_status(SMOOTHER, "no fresh chunk")
        assert not self.driver.commands

    def test_states_from_another_clock_stop_the_robot(self):
        for offset, expected in (-1, "s in the past"), (30, "s in the future"):
            self.start_moving()
            self.driver.clock_offset = offset * fixtures.SECOND
            assert self.publish_until_fault() == ("stamp_invalid", "/arm/state")
            assert expected in self.get_status(SMOOTHER).fault.message
            self.driver.assert_stopped_within_limits()
            self.reset_robot()

    def test_blocked_arm_causes_a_tracking_fault(self):
        self.start_moving()
        self.driver.is_blocked = True
        assert self.publish_until_fault(offset=0.2)[0] == "tracking_error"
        self.driver.assert_stopped_within_limits()

    def test_stop_input_brakes_and_prevents_arming(self):
        self.start_moving()
        self.stop_publisher.publish(Bool(data=True))
        try:
            assert self.publish_until_fault() == ("stop_requested", "smoother/stop")
            self.driver.assert_stopped_within_limits()
            assert "stop input" in self.set_armed().message
        finally:
            self.stop_publisher.publish(Bool(data=False))
        self.arm_when_ready()

    def test_settings_are_parameters_and_only_speed_changes_while_armed(self):
        assert "rate" in self.set_parameter(SMOOTHER, "rate", 0).reason
        assert self.set_parameter(SMOOTHER, "rate", 50).successful
        self.addCleanup(self.set_parameter, SMOOTHER, "rate", 100)
        self.addCleanup(self.reset_robot)
        self.start_moving()
        assert "disarm" in self.set_parameter(SMOOTHER, "rate", 100).reason
        assert all(self.set_parameter(SMOOTHER, "speed", speed).successful for speed in (0.5, 1))
        assert np.median(np.diff(self.driver.get_commanded_path()[0])) > 0.015 * fixtures.SECOND
