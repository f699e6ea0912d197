"""The monitor, subscribed to as rviz would with config/monitor.rviz; and the stop for an unfamiliar scene."""

import subprocess

import numpy as np
import pytest
import yaml
from ament_index_python import get_package_share_path
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

import fixtures
from launch_fixtures import SMOOTHER, DriverGraphTest, create_test_description, include_launch_file, wait_until
from policy_core.sensors.images import decode_image
from policy_ros import qos

RVIZ_CONFIG_PATH = get_package_share_path("policies") / "config/monitor.rviz"
RVIZ_CONFIG = yaml.safe_load(RVIZ_CONFIG_PATH.read_text())["Visualization Manager"]
DISPLAY_MESSAGE_TYPES = {"Grid": None, "RobotModel": String, "MarkerArray": MarkerArray, "Image": Image}
"""By the name of a display of rviz_default_plugins."""
URDF = """<robot name="tiny"><link name="world"/><link name="fore"/><link name="tip"/>
<link name="upper"><visual><geometry><mesh filename="package://missing/upper.dae"/></geometry></visual></link>
<joint name="shoulder" type="continuous"><parent link="world"/><child link="upper"/><axis xyz="0 0 1"/></joint>
<joint name="elbow" type="continuous"><parent link="upper"/><child link="fore"/><origin xyz="0.5 0 0"/>
<axis xyz="0 0 1"/></joint>
<joint name="mount" type="fixed"><parent link="fore"/><child link="tip"/><origin xyz="0.3 0 0"/></joint></robot>"""


def compute_tip_position(shoulder, elbow, *_):
    return [0.5 * function(shoulder) + 0.3 * function(shoulder + elbow) for function in (np.cos, np.sin)]


@pytest.mark.launch_test
def generate_test_description():
    robot_file = fixtures.write_robot_file(monitor={"tool": "tip"})
    return create_test_description(
        include_launch_file("robot.launch.py", robot=robot_file, policy=fixtures.get_knn_policy())
    )


class TestMonitor(DriverGraphTest):
    @classmethod
    def create_endpoints(cls):
        super().create_endpoints()
        cls.record_topic(TFMessage, "/tf")
        cls.node.create_publisher(String, "/robot_description", qos.LATCHED).publish(String(data=URDF))

    def get_monitor_inputs(self):
        topics = {name for name, _ in self.node.get_subscriber_names_and_types_by_node("monitor", "/")}
        return topics - {"/parameter_events"}

    def subscribe_displays(self):
        """Return the messages by display name, and the subscriptions."""
        messages = {}
        subscriptions = []
        for display in RVIZ_CONFIG["Displays"]:
            if message_type := DISPLAY_MESSAGE_TYPES[name := display["Class"].removeprefix("rviz_default_plugins/")]:
                topic = display.get("Topic") or display["Description Topic"]
                profile = QoSProfile(
                    depth=topic["Depth"],
                    reliability=ReliabilityPolicy[topic["Reliability Policy"].upper().replace(" ", "_")],
                    durability=DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")],
                )
                on_message = messages.setdefault(name, []).append
                subscriptions.append(self.node.create_subscription(message_type, topic["Value"], on_message, profile))
        return messages, subscriptions

    def test_monitor_feeds_every_display_and_is_idle_without_one(self):
        self.wait_for_status("/monitor", "idle", 60)
        self.wait_for_status("/knn_vinn", "running", 60)
        assert not self.get_monitor_inputs() and not self.messages["/tf"]
        displays, subscriptions = self.subscribe_displays()
        wait_until(lambda: all(displays.values()) and self.messages["/tf"], lambda: f"displays: {self.statuses}", 60)
        fixed_frame = RVIZ_CONFIG["Global Options"]["Fixed Frame"]
        (prefix,) = [display["TF Prefix"] for display in RVIZ_CONFIG["Displays"] if "TF Prefix" in display]
        transforms = {transform.child_frame_id: transform for transform in self.messages["/tf"][-1].transforms}
        assert displays["RobotModel"][-1].data == URDF
        assert {transform.header.frame_id for transform in transforms.values()} == {fixed_frame}
        assert set(transforms) == {f"{prefix}/{link}" for link in ("world", "upper", "fore", "tip")}
        tip = transforms["policy/tip"].transform.translation
        assert [tip.x, tip.y] == pytest.approx(compute_tip_position(*self.driver.positions))

        self.arm_when_ready()
        wait_until(lambda: all(len(line.points) > 5 for line in displays["MarkerArray"][-1].markers), "both paths")
        lines = displays["MarkerArray"][-1].markers
        self.set_armed(False)
        assert [line.ns for line in lines] == ["predicted", "smoothed"]
        assert {line.header.frame_id for line in lines} == {fixed_frame}
        start = lines[1].points[0]
        assert [start.x, start.y] == pytest.approx(compute_tip_position(0.2, 0.2), abs=0.08)
        is_bar = (np.abs(decode_image(displays["Image"][-1]).astype(int) - (250, 220, 40)) < 30).all(axis=2)
        assert is_bar[:242].mean() > 0.02 and is_bar[260:372].mean() > 0.02, "the camera, and the retrieved frames"
        subscribers = self.node.get_subscriptions_info_by_topic("/observation/top")
        (monitor,) = [endpoint for endpoint in subscribers if endpoint.node_name == "monitor"]
        assert monitor.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT

        for subscription in subscriptions:
            self.node.destroy_subscription(subscription)
        wait_until(lambda: not self.get_monitor_inputs(), "the monitor to unsubscribe")

    def test_covered_camera_stops_the_robot_and_status_shows_it(self):
        self.start_policy()
        self.driver.create_frame = lambda now: (now, np.full((96, 128, 3), 10 + now // 10**7 % 5, np.uint8))
        self.wait_for_status(SMOOTHER, "fault: the scene is unfamiliar to camera top", 3)
        with subprocess.Popen(
            ["ros2", "run", "policies", "status", "--once"], text=True, stdout=subprocess.PIPE
        ) as status:
            self.driver.assert_stopped_within_limits()
            assert not self.set_armed().success
            table = status.communicate(timeout=60)[0]
        assert status.returncode == 0 and SMOOTHER in table and "unfamiliar" in table
        metrics = {entry.key: entry.value for entry in self.statuses["/knn_vinn"].values}
        assert float(metrics["unfamiliarity of top"]) > 1
