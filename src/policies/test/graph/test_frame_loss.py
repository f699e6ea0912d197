"""A best-effort camera whose frames are too large for a transport that the user has configured."""

import json
import os
import subprocess

import numpy as np
import pytest
from launch.actions import GroupAction, SetEnvironmentVariable
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

import fixtures
from launch_fixtures import GraphTest, create_test_description, include_launch_file, wait_until
from policy_ros.messages import create_header, create_image_message

ROBOT = fixtures.write_robot_file()
TRANSPORT = {"FASTDDS_BUILTIN_TRANSPORTS": "SHM"}
ENVIRONMENT = os.environ | TRANSPORT


@pytest.mark.launch_test
def generate_test_description():
    variables = [SetEnvironmentVariable(name, value) for name, value in TRANSPORT.items()]
    return create_test_description(
        GroupAction([*variables, include_launch_file("robot.launch.py", robot=ROBOT, side="robot")])
    )


class TestFrameLoss(GraphTest):
    is_lossy = True

    @classmethod
    def create_endpoints(cls):
        # Every second frame is 24 times the size of the shared memory segment. No frame has a stamp.
        cls.frames = [
            create_image_message(np.zeros((size, size, 3), np.uint8), create_header(0)) for size in (32, 2048)
        ]
        cls.camera = cls.node.create_publisher(Image, "/top/image", qos_profile_sensor_data)
        cls.node.create_timer(0.05, cls.publish_frame)

    @classmethod
    def publish_frame(cls):
        cls.camera.publish(cls.frames[0])
        cls.frames = cls.frames[::-1] if cls.is_lossy else [min(cls.frames, key=lambda frame: frame.width)] * 2

    def test_frame_loss_prevents_arming_and_recording_until_it_ends(self):
        options = {"env": ENVIRONMENT, "text": True, "stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        record_command = [
            "ros2",
            "launch",
            "policies",
            "record.launch.py",
            f"robot:={ROBOT}",
            f"out:={fixtures.TEMP_DIRECTORY}/b",
        ]
        record = subprocess.Popen(record_command, stderr=subprocess.STDOUT, **options)
        self.addCleanup(record.terminate)
        check = subprocess.Popen(["ros2", "run", "policies", "check", "--robot", ROBOT, "--json"], **options)
        problems = json.loads(check.communicate(timeout=60)[0])["problems"]
        self.wait_for_condition("/camera_ingest", "frames_lost", "/top/image")
        self.wait_for_condition("/trajectory_smoother", "frames_lost", "camera_ingest/frame_loss")
        for text in record.communicate(timeout=60)[0], "\n".join(problems), self.set_armed().message:
            assert "/top/image is best-effort and loses" in text and "FASTDDS_BUILTIN_TRANSPORTS is set" in text
        assert record.returncode == 1

        type(self).is_lossy = False
        wait_until(
            lambda: self.get_status("/camera_ingest").state == "running",
            lambda: self.get_status_message("/camera_ingest"),
        )
        wait_until(lambda: "best-effort" not in self.set_armed().message, "the smoother to drop the condition")
