"""The real node, fed by this process."""

import os
import time
from array import array

import numpy as np
import psutil
import pytest
from launch_ros.actions import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image

import fixtures
from episode_io.media.video import VideoWriter
from launch_fixtures import GraphTest, create_test_description, wait_until
from policy_core.sensors.images import decode_image
from policy_ros.messages import create_header, create_image_message
from policy_ros.transport import check_udp_support

CAMERAS = {name: {"topic": f"/{name}"} for name in ("left", "right", "raw", "compressed_rgb", "mistyped")}


@pytest.mark.launch_test
def generate_test_description():
    video = VideoWriter(fixtures.TEMP_DIRECTORY / "video.mp4", 10)
    for _ in range(900):
        video.write(np.full((96, 128, 3), (255, 0, 0), np.uint8))
    video.close()
    cameras = CAMERAS | {"video": {"topic": "/video", "device": str(fixtures.TEMP_DIRECTORY / "video.mp4")}}
    robot = str(fixtures.write_robot_file(cameras=cameras))
    return create_test_description(
        Node(package="camera_ingest", executable="camera_ingest", parameters=[{"robot": robot}])
    )


class TestCameraIngest(GraphTest):
    @classmethod
    def create_endpoints(cls):
        for name in [*CAMERAS, "video"]:
            cls.record_topic(Image, f"/observation/{name}")
        cls.record_topic(Image, "/video")

    def publish_frame(self, publisher, message, name):
        """Repeat `message` until its observation arrives, since the node must discover the publisher first."""
        message.header = create_header(self.get_time())

        def poll_observation():
            publisher.publish(message)
            return [
                observation
                for observation in self.messages[f"/observation/{name}"]
                if observation.header == message.header
            ]

        return wait_until(poll_observation, f"a frame from {name}")[0]

    def test_every_encoding_of_red_gives_a_red_observation(self):
        raw = self.node.create_publisher(Image, "/raw", 5)
        compressed_rgb = self.node.create_publisher(CompressedImage, "/compressed_rgb/compressed", 5)
        for fields in fixtures.create_red_messages():
            fields["data"] = array("B", fields["data"].tobytes())
            if "step" in fields:
                observation = self.publish_frame(raw, Image(**fields), "raw")
            else:
                observation = self.publish_frame(compressed_rgb, CompressedImage(**fields), "compressed_rgb")
            assert (observation.encoding, observation.width, observation.height) == ("rgb8", 224, 224)
            assert fixtures.is_red(decode_image(observation))
        wait_until(
            lambda: raw.publish(Image(encoding="nv24")) or "'nv24'" in self.get_status_message("/camera_ingest"),
            "the rejection",
        )

    def test_transport_stays_on_loopback_with_a_localhost_discovery_range(self, proc_info):
        self.wait_for_status("/camera_ingest", "/mistyped")
        sockets = psutil.Process(proc_info.processes()[0].process_details["pid"]).net_connections()
        if os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") != "LOCALHOST" or check_udp_support():
            self.skipTest("the transport is configured externally, or may use the network")
        # `launch` leaves file descriptors open, so the node inherits the sockets that this process had opened by then.
        inherited = {(socket.fd, socket.laddr) for socket in psutil.Process().net_connections()}
        assert {socket.laddr.ip for socket in sockets if (socket.fd, socket.laddr) not in inherited} == {"127.0.0.1"}

    def test_best_effort_cameras_lose_no_full_size_frames(self):
        if check_udp_support():
            self.skipTest(check_udp_support())
        publishers = {
            name: self.node.create_publisher(Image, f"/{name}", qos_profile_sensor_data) for name in ("left", "right")
        }
        frame = create_image_message(fixtures.create_image(size=(480, 640)), create_header(0))
        for name, publisher in publishers.items():
            self.publish_frame(publisher, frame, name)
        time.sleep(0.5)
        for name in publishers:
            self.messages[f"/observation/{name}"].clear()
        for _ in range(200):
            frame.header = create_header(self.get_time())
            for publisher in publishers.values():
                publisher.publish(frame)
            time.sleep(1 / 30)
        time.sleep(0.5)
        assert min(len(self.messages[f"/observation/{name}"]) for name in publishers) >= 198

    def test_silent_topic_is_named(self):
        self.wait_for_status("/camera_ingest", "no message on /mistyped")

    def test_video_file_is_a_camera_that_can_be_recorded(self):
        wait_until(lambda: self.messages["/observation/video"] and self.messages["/video"], "the video")
        assert fixtures.is_red(decode_image(self.messages["/observation/video"][0]))
        assert self.messages["/video"][0].width == 128
