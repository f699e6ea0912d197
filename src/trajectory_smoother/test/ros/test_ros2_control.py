"""The smoother node with the real joint_trajectory_controller, under speed scaling and late delivery.

The controller steps when it starts a late trajectory, by the travel between that trajectory's stamp and the previous
one's. Under speed scaling it also steps by a fraction of the travel during the latency. A loaded machine lengthens
both times, so the tests select the first and measure the second.

With `-s` it prints the peak velocities. CONTROLLER_RATE and POLICY_VELOCITY change the conditions, for measurements.
"""

import os
import time
from collections import deque
from contextlib import contextmanager

import numpy as np
import pytest
import rclpy
from control_msgs.msg import JointTrajectoryControllerState
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import wait_until
from mock_ros2_control import run_ros2_control
from policy_core.stamps import read_time
from smoother_process import SmootherProcess

VELOCITY_LIMIT = 1.07
LIMITS = {"position": [-20, 20], "velocity": VELOCITY_LIMIT, "acceleration": 5, "jerk": 50}
CONTROLLER = "/arm_controller"
UPDATE_RATE = int(os.environ.get("CONTROLLER_RATE", 100))
SMOOTHER_PERIOD = 0.01
VELOCITY = float(os.environ.get("POLICY_VELOCITY", 0.8))


def create_document(command_topic):
    group = {"state": {"topic": "/joint_states"}, "command": {"topic": command_topic}, "joints": {"shoulder": LIMITS}}
    return fixtures.create_robot_document(groups={"arm": group})


class ArmRecorder:
    """Records what the controller writes to its mock hardware, which the joint states repeat one cycle later."""

    def __init__(self, smoother, control):
        self.smoother = smoother
        self.samples = []
        self._control = control
        self._factor = None
        self._previous_factor = 1.0
        self._stamp = 0
        self._trajectory_time = 0
        self._scaled_latencies = []
        """For each sample, the latency of a trajectory that started in that cycle under speed scaling, or 0."""
        topic = f"{CONTROLLER}/controller_state"
        smoother.node.create_subscription(JointTrajectoryControllerState, topic, self._on_state, 1000)

    def _on_state(self, message):
        self._factor = message.speed_scaling_factor
        stamp = read_time(message.header.stamp)
        trajectory_time = read_time(message.reference.time_from_start)
        is_replaced = abs(trajectory_time - self._trajectory_time - self._factor * (stamp - self._stamp)) > 1000
        is_scaled = self._factor != 1 or self._previous_factor != 1
        self.samples.append((stamp / 1e9, message.output.positions[0]))
        self._scaled_latencies.append(trajectory_time / 1e9 if is_replaced and is_scaled else 0.0)
        self._stamp = stamp
        self._trajectory_time = trajectory_time
        self._previous_factor = self._factor

    def set_speed_scaling(self, factor):
        self._control.set_speed_scaling(factor)
        wait_until(lambda: self._factor == factor, "the speed scaling factor")

    def measure_velocity(self, duration):
        """The mean over the next `duration` seconds."""
        start = self.samples[-1]
        time.sleep(duration)
        seconds, distance = np.subtract(self.samples[-1], start)
        return distance / seconds

    def wait_for_velocity(self, expected):
        """The measurement is repeated, because the smoother brakes briefly after a trajectory that started late."""
        wait_until(
            lambda: self.measure_velocity(0.5) == pytest.approx(expected, rel=0.2),
            lambda: f"{expected:.2f} rad/s: {self.smoother.status.message}",
            3,
        )

    def assert_within_velocity_limit(self):
        print(f"peak velocity: {self.get_peak_velocity():.3f} rad/s; limit: {VELOCITY_LIMIT}")
        assert self.get_peak_velocity() <= VELOCITY_LIMIT

    def get_peak_velocity(self):
        """From one cycle to the next. The short cycle that follows a late one counts as a whole period."""
        latencies = np.array(self._scaled_latencies[1:])
        seconds, distances = np.diff(self.samples[: len(latencies) + 1], axis=0).T
        seconds = np.maximum(seconds, np.where(latencies > SMOOTHER_PERIOD, latencies, 0))
        return np.abs(distances / np.maximum(seconds, 1 / UPDATE_RATE)).max()


@contextmanager
def start_arm(command_topic):
    rclpy.init()
    try:
        robot = fixtures.create_robot(groups=create_document(f"{CONTROLLER}/joint_trajectory")["groups"])
        with (
            SmootherProcess(create_document(command_topic)) as smoother,
            run_ros2_control(robot, {"shoulder": 0.3}, UPDATE_RATE) as control,
        ):
            yield ArmRecorder(smoother, control)
    finally:
        rclpy.shutdown()


def test_smoother_follows_speed_scaling_within_the_velocity_limit():
    with start_arm(f"{CONTROLLER}/joint_trajectory") as arm:
        arm.set_speed_scaling(0)
        arm.smoother.velocity = 1.5 * VELOCITY_LIMIT
        arm.smoother.arm()
        assert arm.measure_velocity(0.5) == 0
        top_speed = 0.9 * VELOCITY_LIMIT  # the smoother's, for a target that it cannot reach
        for factor in 1, 0.5, 0.25, 0, 0.5:
            arm.set_speed_scaling(factor)
            time.sleep(0.8)
            arm.wait_for_velocity(top_speed * factor)
        assert arm.smoother.status.state == "armed", arm.smoother.status.message

        # A trajectory that the controller has paused must not resume after a disarm.
        arm.set_speed_scaling(0)
        arm.smoother.disarm()
        arm.set_speed_scaling(1)
        assert arm.measure_velocity(0.3) == pytest.approx(0, abs=1e-9)
        arm.assert_within_velocity_limit()


class Relay:
    """Forwards commands after `delay` seconds, or drops them if it is None."""

    def __init__(self, node):
        self.delay = 0.0
        self._next_delay = 0.0
        self._previous_stamp = 0
        self._queue = deque()
        self._publisher = node.create_publisher(JointTrajectory, f"{CONTROLLER}/joint_trajectory", 100)
        node.create_subscription(JointTrajectory, "/relay/command", self._on_command, 100)
        node.create_timer(0.005, self._forward_commands)

    def schedule_delay(self, delay):
        """Apply `delay` from the next command that is at cruising speed, and at most a period after the last one."""
        self._next_delay = delay

    def _on_command(self, message):
        stamp = read_time(message.header.stamp)
        start_velocity, end_velocity = (point.velocities[0] for point in message.points[:2])
        is_cruising = start_velocity > 0.7 and abs(end_velocity - start_velocity) < 0.02
        if self._next_delay != 0 and is_cruising and (stamp - self._previous_stamp) / 1e9 <= SMOOTHER_PERIOD:
            self.delay = self._next_delay
            self._next_delay = 0.0
        self._previous_stamp = stamp
        if self.delay is not None:
            self._queue.append((time.monotonic() + self.delay, message))
            self._forward_commands()

    def _forward_commands(self):
        while self._queue and self._queue[0][0] <= time.monotonic():
            self._publisher.publish(self._queue.popleft()[1])


def test_late_or_lost_commands_end_in_a_stop_within_the_velocity_limit():
    with start_arm("/relay/command") as arm:
        relay = Relay(arm.smoother.create_node("relay"))
        arm.smoother.velocity = VELOCITY
        for delay in 0.2, 0.07, None:
            relay.delay = 0.0
            arm.smoother.arm()
            relay.schedule_delay(delay)
            wait_until(lambda: relay.delay != 0, lambda: f"cruising speed: {arm.smoother.status.message}")
            assert arm.smoother.wait_for_fault() == ("command_late", "/relay/command")
            relay.delay = 0.0
            wait_until(lambda: arm.measure_velocity(0.2) == 0, "the stop")

        relay.delay = 0.2
        position = arm.samples[-1][1]
        arm.smoother.arm()
        assert arm.smoother.wait_for_fault() == ("command_late", "/relay/command")
        time.sleep(0.3)
        assert arm.samples[-1][1] == pytest.approx(position, abs=1e-9)
        arm.assert_within_velocity_limit()
