"""The test's side of a launched graph: a real node on real DDS, which spins in a thread."""

import gc
import threading
import time
import unittest
from collections import defaultdict

import numpy as np
import rclpy
from ament_index_python import get_package_share_path
from diagnostic_msgs.msg import DiagnosticArray
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch_testing.actions import ReadyToTest
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image, JointState
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

import fixtures
from policy_core.chunk import compute_derivative
from policy_core.stamps import read_time
from policy_ros.diagnostics import NodeStatus, decode_status
from policy_ros.messages import create_header, create_image_message, create_joint_state_message, read_chunk

SMOOTHER = "/trajectory_smoother"


def include_launch_file(name, **arguments):
    path = get_package_share_path("policies") / "launch" / name
    return IncludeLaunchDescription(str(path), launch_arguments=[(key, str(value)) for key, value in arguments.items()])


def create_test_description(*actions):
    return LaunchDescription([*actions, ReadyToTest()])


def get_process_id(proc_info, name):
    """The id of the one launched process whose name contains `name`."""
    details = [process.process_details for process in proc_info.processes()]
    (process_id,) = [process["pid"] for process in details if name in process["name"]]
    return process_id


def wait_until(predicate, description, timeout=20):
    """Return the first true result of `predicate`. `description` is a string, or a function that returns one."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {description() if callable(description) else description}")
        time.sleep(0.02)
    return result


class GraphTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # With torch imported, a full collection suspends the fake driver for longer than `timeouts.joint_state`.
        gc.disable()
        cls.addClassCleanup(gc.enable)
        rclpy.init()
        cls.node = rclpy.create_node("graph_test")
        cls.statuses = {}
        cls.messages = defaultdict(list)
        cls._clients = {}
        cls.node.create_subscription(DiagnosticArray, "/diagnostics", cls._on_diagnostics, 20)
        cls.create_endpoints()
        cls.executor = SingleThreadedExecutor()
        cls.executor.add_node(cls.node)
        cls._thread = threading.Thread(target=cls.executor.spin, daemon=True)
        cls._thread.start()

    @classmethod
    def tearDownClass(cls):
        cls.executor.shutdown()
        cls._thread.join()
        cls.node.destroy_node()
        rclpy.shutdown()

    @classmethod
    def create_endpoints(cls):
        """Create the test's publishers and subscriptions."""

    @classmethod
    def record_topic(cls, message_type, topic, profile=1000):
        cls.node.create_subscription(message_type, topic, cls.messages[topic].append, profile)

    @classmethod
    def _on_diagnostics(cls, message):
        cls.statuses.update({status.name: status for status in message.status})

    def get_time(self):
        return self.node.get_clock().now().nanoseconds

    def get_status(self, node_name):
        return decode_status(self.statuses[node_name]) if node_name in self.statuses else NodeStatus("", "")

    def get_status_message(self, node_name):
        return self.get_status(node_name).message

    def wait_for_status(self, node_name, text, timeout=20):
        wait_until(
            lambda: text in self.get_status_message(node_name),
            lambda: f"{node_name} to report {text!r}: {self.get_status_message(node_name)!r}",
            timeout,
        )

    def wait_for_condition(self, node_name, code, subject, timeout=20):
        wait_until(
            lambda: (code, subject) in fixtures.get_codes(self.get_status(node_name).conditions),
            lambda: f"{node_name} to report {code} for {subject}: {self.get_status(node_name)}",
            timeout,
        )

    def wait_for_fault(self, node_name):
        """Return the code and the subject."""
        fault = wait_until(lambda: self.get_status(node_name).fault, lambda: f"a fault: {self.get_status(node_name)}")
        return fault.code, fault.subject

    def wait_for_next_chunk(self, topic="/policy/chunk"):
        """Return a chunk of the recorded `topic` whose observation reflects the drivers' current inputs."""
        min_stamp = self.get_time() + fixtures.SECOND // 2
        chunks = self.messages[topic]
        wait_until(lambda: chunks and read_chunk(chunks[-1]).stamp > min_stamp, lambda: f"a chunk: {self.statuses}", 60)
        return read_chunk(chunks[-1])

    def call_service(self, service_type, name, request):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(service_type, name)
        assert self._clients[name].wait_for_service(30), f"{name} is unavailable"
        response = self._clients[name].call(request, timeout_sec=10)
        assert response, f"{name} did not respond"
        return response

    def set_parameter(self, node_name, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.call_service(SetParameters, f"{node_name}/set_parameters", request).results[0]

    def set_armed(self, is_armed=True, namespace=""):
        return self.call_service(SetBool, f"{namespace}/smoother/arm", SetBool.Request(data=is_armed))

    def arm_when_ready(self, namespace="", timeout=60):
        wait_until(
            lambda: self.set_armed(True, namespace).success, lambda: self.set_armed(True, namespace).message, timeout
        )
        self.statuses.pop(namespace + SMOOTHER, None)  # an earlier fault must not be mistaken for a new one


class DriverGraphTest(GraphTest):
    """A graph that drives a `FakeDriver`. Every test starts disarmed, with the driver reset."""

    @classmethod
    def create_endpoints(cls):
        cls.driver = FakeDriver(cls.node)

    def setUp(self):
        self.reset_robot()

    def reset_robot(self):
        self.set_armed(False)
        self.driver.wait_for_silence()
        self.reset_driver()
        # The nodes must receive the new state before a motion starts from it, and not take it for a frozen camera.
        time.sleep(0.3)

    def reset_driver(self):
        self.driver.reset()

    def wait_for_shoulder(self, position):
        wait_until(
            lambda: self.driver.positions[0] > position,
            lambda: f"the shoulder to pass {position}: {self.get_status_message(SMOOTHER)}",
        )

    def start_policy(self):
        self.arm_when_ready()
        self.wait_for_shoulder(0.23)


class FakeDriver:
    """The drivers and the camera of `fixtures.create_robot`. The joints are at their last commanded positions."""

    def __init__(self, node):
        self._node = node
        self.commands = []
        self.reset()
        self._state_publishers = {
            name: node.create_publisher(JointState, f"/{name}/state", 10) for name in ("arm", "hand")
        }
        self._camera_publisher = node.create_publisher(Image, "/top/image", 5)
        node.create_subscription(JointTrajectory, "/arm/command", self._on_arm_command, 100)
        node.create_subscription(JointState, "/hand/command", self._on_hand_command, 100)
        node.create_timer(0.02, self._publish_states)
        node.create_timer(0.05, self._publish_frame)

    def reset(self):
        self.positions = fixtures.get_joint_positions(0)
        self.arm_joint_names = ["elbow", "another robot's joint", "shoulder"]
        self.is_reporting = True
        self.is_blocked = False
        self.clock_offset = 0
        self.create_frame = lambda now: (now, fixtures.create_image(0.5, now / 1e9))
        """Returns a stamp and an image. None silences the camera."""
        self.commands.clear()

    def get_commanded_path(self):
        """The (commands,) stamps and the (commands, 2) first positions of the arm's commands."""
        commands = self.commands[:]
        stamps = np.array([read_time(command.header.stamp) for command in commands])
        return stamps, np.array([command.points[0].positions for command in commands])

    def wait_for_silence(self):
        wait_until(
            lambda: not self.commands or self._get_time() - read_time(self.commands[-1].header.stamp) > 5e8,
            "the commands to end",
        )

    def assert_stopped_within_limits(self):
        """Measured from the positions alone. Every command must also be safe as the last one."""
        self.wait_for_silence()
        stamps, positions = self.get_commanded_path()
        for order, limit in enumerate((1, 4, 40), 1):
            derivative = compute_derivative((stamps - stamps[0]) / 1e9, positions, order)
            assert np.abs(derivative).max() <= limit * 1.01, f"derivative {order}"
        assert all(list(command.points[-1].velocities) == [0, 0] for command in self.commands)
        assert not np.any([point.velocities for point in self.commands[-1].points])

    def _get_time(self):
        return self._node.get_clock().now().nanoseconds

    def _on_arm_command(self, message):
        self.commands.append(message)
        if not self.is_blocked:
            self.positions[:2] = message.points[0].positions

    def _on_hand_command(self, message):
        self.positions[2] = np.radians(message.position[0])

    def _publish_states(self):
        if not self.is_reporting:
            return
        stamp = self._get_time() + self.clock_offset
        positions = dict(zip(fixtures.JOINTS, self.positions, strict=True))
        for group, names in ("arm", self.arm_joint_names), ("hand", ["grip"]):
            message = create_joint_state_message(names, stamp, np.array([positions.get(name, 9.0) for name in names]))
            message.velocity = [float("nan")] * len(names)
            self._state_publishers[group].publish(message)

    def _publish_frame(self):
        if create_frame := self.create_frame:
            stamp, image = create_frame(self._get_time())
            self._camera_publisher.publish(create_image_message(image, create_header(stamp)))
