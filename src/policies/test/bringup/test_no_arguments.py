"""`ros2 launch policies hyundai_left.launch.py`, with no robot and no policy."""

import unittest

import launch_testing
import pytest
from launch.actions import ExecuteProcess
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import GraphTest, create_test_description

COMMAND_TOPIC = "/joint_trajectory_controller/joint_trajectory"


@pytest.mark.launch_test
def generate_test_description():
    command = ["ros2", "launch", "policies", "hyundai_left.launch.py"]
    graph = ExecuteProcess(cmd=command, cwd=str(fixtures.TEMP_DIRECTORY), additional_env={"PYTHONUNBUFFERED": "1"})
    return create_test_description(graph), {"graph": graph}


class TestNoArguments(GraphTest):
    @classmethod
    def create_endpoints(cls):
        cls.record_topic(JointTrajectory, COMMAND_TOPIC)

    def test_graph_stays_disarmed_and_names_what_is_missing(self, proc_output, graph):
        self.wait_for_status("/trajectory_smoother", "no policy at", 40)
        self.wait_for_status("/camera_ingest", "/system_left/zivid_rgb")
        response = self.set_armed()
        assert not response.success and not self.messages[COMMAND_TOPIC]
        for missing_name in "/joint_states", "/dg5f_left/joint_states", "/system_left/d405_rgb", "models/hyundai_left":
            assert missing_name in response.message
            proc_output.assertWaitFor(missing_name, process=graph, stream="stdout", timeout=5)


@launch_testing.post_shutdown_test()
class TestExit(unittest.TestCase):
    def test_every_node_exits_cleanly(self, proc_output, graph):
        text = b"".join(event.text for event in proc_output[graph]).decode()
        assert text.count("process has finished cleanly") == 4 and "Traceback" not in text
