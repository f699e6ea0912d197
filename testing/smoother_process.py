"""The real smoother node in a separate process, and a node that acts as its policy and its operator."""

import signal
import subprocess
import threading
from contextlib import ExitStack

import numpy as np
import rclpy
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import wait_until
from policy_core.chunk import Chunk
from policy_ros.diagnostics import NodeStatus, find_status
from policy_ros.messages import create_trajectory_message

TIMES = np.arange(24) / 20


class SmootherProcess(ExitStack):
    """A context manager, for use after `rclpy.init`. Every chunk leaves the measured positions at `velocity`."""

    def __init__(self, document):
        super().__init__()
        self.velocity = 0.0
        self.status = NodeStatus("", "")
        self.positions = {}
        self.document = document
        self._joint_names = [name for group in document["groups"].values() for name in group["joints"]]
        self._executor = SingleThreadedExecutor()
        self.node = self.create_node("policy")
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        for topic in {group["state"]["topic"] for group in document["groups"].values()}:
            self.node.create_subscription(JointState, topic, self._on_state, 1)
        self._chunk_publisher = self.node.create_publisher(JointTrajectory, "/policy/chunk", 1)
        self._arm_client = self.node.create_client(SetBool, "/smoother/arm")
        self.node.create_timer(0.1, self._publish_chunk)
        self.start_process()
        thread = threading.Thread(target=self._executor.spin, daemon=True)
        thread.start()
        self.callback(self._close, thread)

    def create_node(self, name, **options):
        node = rclpy.create_node(name, **options)
        self._executor.add_node(node)
        return node

    def start_process(self):
        executable = f"{get_package_prefix('trajectory_smoother')}/lib/trajectory_smoother/trajectory_smoother"
        self.process = subprocess.Popen(
            [executable, "--ros-args", "-p", f"robot:={fixtures.write_robot_file(self.document)}"]
        )

    def set_armed(self, is_armed):
        assert self._arm_client.wait_for_service(30)
        return self._arm_client.call(SetBool.Request(data=is_armed), timeout_sec=10)

    def arm(self):
        wait_until(lambda: self.set_armed(True).success, lambda: f"arming: {self.status.message}")
        wait_until(lambda: self.status.state == "armed", lambda: f"armed: {self.status.message}")

    def disarm(self):
        """Return once the robot is at rest."""
        self.set_armed(False)
        wait_until(lambda: "braking" not in self.set_armed(False).message, "the end of braking")

    def wait_for_fault(self):
        fault = wait_until(lambda: self.status.fault, lambda: f"a fault: {self.status.message}")
        return fault.code, fault.subject

    def wait_for_refusal(self, code, subject):
        wait_until(
            lambda: (code, subject) in fixtures.get_codes(self.status.conditions), lambda: f"{code}: {self.status}"
        )
        response = self.set_armed(True)
        assert not response.success
        return response.message

    def _close(self, thread):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(10)
        nodes = self._executor.get_nodes()
        self._executor.shutdown()
        thread.join()
        for node in nodes:
            node.destroy_node()

    def _on_diagnostics(self, message):
        self.status = find_status(message.status, "/", "smoother") or self.status

    def _on_state(self, message):
        self.positions |= dict(zip(message.name, message.position, strict=True))

    def _publish_chunk(self):
        if set(self._joint_names) <= self.positions.keys():
            positions = np.array([self.positions[name] for name in self._joint_names]) + self.velocity * TIMES[:, None]
            chunk = Chunk(self.node.get_clock().now().nanoseconds, TIMES, positions)
            self._chunk_publisher.publish(create_trajectory_message(self._joint_names, chunk))
