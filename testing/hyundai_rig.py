"""A stand-in for the published Hyundai rig's drivers. It runs on Humble's or Jazzy's rclpy.

It publishes on the real robot's topics: run it only in an isolated ROS domain. It prints its state as lines of JSON.
The Cartesian workspace limit is not modelled, and the force sensors read zero.
"""

import json
import math
import signal
import threading
import time
from array import array
from collections import deque

import numpy as np
import rclpy
from control_msgs.msg import MultiDOFCommand
from geometry_msgs.msg import WrenchStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray, Header

ARM_JOINTS = [f"j{index}" for index in range(1, 7)]
HAND_JOINTS = [f"lj_dg_{finger}_{joint}" for finger in range(1, 6) for joint in range(1, 5)]
ARM_STATE_TOPIC = "/system_left/joint_states"
ARM_COMMAND_TOPIC = "/robot/joint_target_deg"
HAND_STATE_TOPIC = "/dg5f_left/joint_states"
HAND_COMMAND_TOPIC = "/dg5f_left/lj_dg_pospid/reference"
CAMERA_TOPICS = "/system_left/zivid_rgb", "/system_left/d405_rgb"
START_DEGREES = 0.0, 85.0, -55.0, 5.0, 50.0, 0.0
HAND_START = 0.1
ARM_LAG = 0.2
LATCH_DEGREES = 25.0
HAND_TIME_CONSTANT = 0.04
"""Seconds, of a finger under proportional control. The rig's is not published."""
_CONTROLLER_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def render_image(j1_degrees, frame_index):
    """640x480 RGB: a bar whose column follows j1, on a background that differs between consecutive frames."""
    image = np.full((480, 640, 3), 60 + frame_index % 4, np.uint8)
    left = round(200 + 8 * j1_degrees) % 540
    image[120:360, left : left + 100] = 250, 220, 40
    return image


class Arm:
    """Degrees, by index. It reaches each target ARM_LAG later, and keeps the last one indefinitely."""

    def __init__(self):
        self.node = rclpy.create_node("robot_stream_node", namespace="robot")
        self.positions = np.array(START_DEGREES)
        self._target = self.positions
        self._queue = deque()
        self.command_count = 0
        self.is_latched = False
        self._publisher = self.node.create_publisher(JointState, ARM_STATE_TOPIC, 1)
        self.node.create_subscription(JointState, ARM_COMMAND_TOPIC, self._on_command, 1)

    def _on_command(self, message):
        self.command_count += 1
        if len(message.position) >= len(ARM_JOINTS):
            self._target = np.array(message.position[: len(ARM_JOINTS)])

    def send_target(self):
        self._queue.append((time.monotonic() + ARM_LAG, self._target))

    def publish_state(self):
        if np.abs(self._target - self.positions).max() > LATCH_DEGREES:
            self.is_latched = True
        while self._queue and self._queue[0][0] <= time.monotonic():
            _, target = self._queue.popleft()
            if not self.is_latched:
                self.positions = target
        self._publisher.publish(JointState(name=ARM_JOINTS, position=array("d", self.positions)))


class Hand:
    """Radians, behind ros2_control's pid_controller, whose parameters it has."""

    def __init__(self):
        self.node = rclpy.create_node("lj_dg_pospid", namespace="dg5f_left")
        self.node.declare_parameter("dof_names", HAND_JOINTS)
        self.node.declare_parameter("command_interface", "effort")
        self.node.declare_parameter("reference_and_state_interfaces", ["position"])
        self.positions = np.full(len(HAND_JOINTS), HAND_START)
        self._target = self.positions
        self._update_time = time.monotonic()
        self._publisher = self.node.create_publisher(JointState, HAND_STATE_TOPIC, _CONTROLLER_QOS)
        best_effort = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.node.create_subscription(MultiDOFCommand, HAND_COMMAND_TOPIC, self._on_command, best_effort)

    def _on_command(self, message):
        if len(message.values) == len(HAND_JOINTS):
            self._target = np.array(message.values)

    def publish_state(self):
        now = time.monotonic()
        decay = math.exp((self._update_time - now) / HAND_TIME_CONSTANT)
        self._update_time = now
        self.positions = self._target + (self.positions - self._target) * decay
        message = JointState(header=_create_header(self.node), name=HAND_JOINTS, position=array("d", self.positions))
        self._publisher.publish(message)


class Sensors:
    def __init__(self, arm):
        self.node = node = rclpy.create_node("sensors", namespace="system_left")
        self._arm = arm
        self._frame_index = 0
        self._cameras = [node.create_publisher(Image, topic, 10) for topic in CAMERA_TOPICS]
        self._wrist_force = node.create_publisher(Float64MultiArray, "/ft_combined", qos_profile_sensor_data)
        self._fingertips = [
            node.create_publisher(WrenchStamped, f"/dg5f_left/fingertip_{finger}_broadcaster/wrench", _CONTROLLER_QOS)
            for finger in range(1, 6)
        ]

    def publish_frames(self, stop):
        """One loop captures both cameras and then sleeps, so the rate is under 30 Hz."""
        while not stop.wait(0.033):
            self._frame_index += 1
            data = array("B", render_image(self._arm.positions[0], self._frame_index).tobytes())
            for camera in self._cameras:
                header = _create_header(self.node)
                camera.publish(Image(header=header, height=480, width=640, encoding="rgb8", step=3 * 640, data=data))
            self._wrist_force.publish(Float64MultiArray(data=[0.0] * 12))
            for fingertip in self._fingertips:
                fingertip.publish(WrenchStamped(header=_create_header(self.node)))


def _create_header(node):
    return Header(stamp=node.get_clock().now().to_msg())


def _call_at_rate(callback, rate, stop):
    while not stop.wait(1 / rate - time.monotonic() % (1 / rate)):
        callback()


def main():
    stop = threading.Event()
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda *_: stop.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    arm = Arm()
    hand = Hand()
    sensors = Sensors(arm)

    def print_state():
        state = {
            "arm_degrees": arm.positions.tolist(),
            "hand_radians": hand.positions.tolist(),
            "command_count": arm.command_count,
            "is_latched": arm.is_latched,
        }
        print(json.dumps(state), flush=True)

    loops = (arm.send_target, 200), (arm.publish_state, 250), (hand.publish_state, 300), (print_state, 10)
    threads = [threading.Thread(target=_call_at_rate, args=[*loop, stop]) for loop in loops]
    threads.append(threading.Thread(target=sensors.publish_frames, args=[stop]))
    executor = SingleThreadedExecutor()
    executor.add_node(arm.node)
    executor.add_node(hand.node)
    for thread in threads:
        thread.start()
    while not stop.is_set():
        executor.spin_once(timeout_sec=0.1)
    for thread in threads:
        thread.join()
    for component in arm, hand, sensors:
        component.node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
