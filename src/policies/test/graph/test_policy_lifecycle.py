"""A launch whose policy is edited, and whose policy node is then killed."""

import os
import shutil
import signal
import time

import pytest
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import (
    SMOOTHER,
    DriverGraphTest,
    create_test_description,
    get_process_id,
    include_launch_file,
    wait_until,
)
from policy_core.chunk import Observation
from policy_models.load import load_policy

POLICY = fixtures.TEMP_DIRECTORY / "edited policy"


@pytest.mark.launch_test
def generate_test_description():
    shutil.copytree(fixtures.get_knn_policy(), POLICY)
    return create_test_description(
        include_launch_file("robot.launch.py", robot=fixtures.write_robot_file(), policy=POLICY)
    )


class TestPolicyLifecycle(DriverGraphTest):
    @classmethod
    def create_endpoints(cls):
        super().create_endpoints()
        cls.record_topic(JointTrajectory, "/policy/chunk")
        cls.record_topic(String, "/policy/status")

    def has_reloaded(self):
        return any("loading" in message.data for message in self.messages["/policy/status"])

    def test_edited_policy_is_reloaded_once_disarmed_and_a_killed_node_stops_the_robot(self, proc_info):
        image = fixtures.create_image(0.4)
        observation = Observation({"top": image}, self.driver.positions.copy())
        original = load_policy(POLICY).predict(observation)
        edited_policy = shutil.copytree(POLICY, POLICY.with_name("next policy"))
        fixtures.call_command("bank", "remove", edited_policy, 4)
        expected = load_policy(edited_policy).predict(observation)
        assert abs(expected.positions - original.positions).max() > 1e-4

        self.start_policy()
        self.messages["/policy/status"].clear()
        POLICY.rename(POLICY.with_name("previous policy"))
        edited_policy.rename(POLICY)
        time.sleep(1)
        assert self.get_status_message(SMOOTHER) == "armed" and not self.has_reloaded()
        self.set_armed(False)
        wait_until(self.has_reloaded, "the reload")
        self.reset_robot()
        self.driver.create_frame = lambda now: (now, image)
        assert self.wait_for_next_chunk().positions == pytest.approx(expected.positions, abs=1e-6)

        self.reset_robot()
        self.start_policy()
        os.kill(get_process_id(proc_info, "knn_vinn"), signal.SIGKILL)
        self.wait_for_status(SMOOTHER, "fault: no fresh chunk on policy/chunk")
        self.driver.assert_stopped_within_limits()
