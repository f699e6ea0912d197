"""The smoother node with drivers that are missing, shared, restarted, mismatched or failing, or that need a hold."""

import signal
import time

import numpy as np
import psutil
import pytest
import rclpy
from control_msgs.action import GripperCommand, ParallelGripperCommand
from rclpy.action import ActionServer
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import FakeDriver, wait_until
from policy_ros.messages import create_joint_state_message
from processes import is_running
from smoother_process import SmootherProcess

LIMITS = {"position": [-9, 9], "velocity": 1, "acceleration": 4, "jerk": 40}


@pytest.fixture(autouse=True)
def initialize_ros():
    rclpy.init()
    yield
    rclpy.shutdown()


def create_group(joint_names, **command):
    return {"state": {"topic": "/state"}, "command": command, "joints": {name: dict(LIMITS) for name in joint_names}}


class Driver:
    """Publishes unstamped states. Its joints are wherever they were last commanded."""

    def __init__(self, smoother, name="driver"):
        self.node = smoother.create_node(name)
        self.joint_names = [name for group in smoother.document["groups"].values() for name in group["joints"]]
        self.positions = np.full(len(self.joint_names), 0.2)
        self.commands = []
        self.is_publishing = True
        self.ignores_commands = False
        self._publisher = self.node.create_publisher(JointState, "/state", 10)
        self.node.create_timer(0.01, self._publish_state)

    def subscribe(self, message_type, topic):
        return self.node.create_subscription(message_type, topic, self._on_command, 100)

    def collect_commands(self, duration):
        start = len(self.commands)
        time.sleep(duration)
        return self.commands[start:]

    def wait_for_commands(self, count):
        """Return the next `count` commands."""
        start = len(self.commands)
        wait_until(lambda: len(self.commands) >= start + count, f"{count} commands")
        return self.commands[start : start + count]

    def _publish_state(self):
        if self.is_publishing:
            self._publisher.publish(create_joint_state_message(self.joint_names, 0, self.positions))

    def _on_command(self, message):
        self.commands.append(np.array(message.position if isinstance(message, JointState) else message.data))
        if not self.ignores_commands:
            self.positions = self.commands[-1].copy()


def start_motion(smoother, driver):
    start = driver.positions[0]
    smoother.velocity = 0.5
    smoother.arm()
    wait_until(lambda: driver.positions[0] > start + 0.1, lambda: f"motion: {smoother.status.message}")


def test_smoother_needs_one_driver_and_no_other_publisher():
    document = fixtures.create_robot_document(
        groups={"arm": create_group(["shoulder"], topic="/command", type="joint_state")}
    )
    with SmootherProcess(document) as smoother:
        driver = Driver(smoother)
        smoother.create_node("rosbag2_recorder").create_subscription(JointState, "/command", lambda _: None, 1)
        smoother.wait_for_refusal("driver_unavailable", "/command")
        subscription = driver.subscribe(JointState, "/command")
        other_node = smoother.create_node("teleoperation")
        for message_type, topic, expected in [
            (JointState, "/command", ("command_conflict", "/command")),
            (JointTrajectory, "/policy/chunk", ("chunk_publisher_count", "policy/chunk")),
        ]:
            start_motion(smoother, driver)
            publisher = other_node.create_publisher(message_type, topic, 1)
            assert smoother.wait_for_fault() == expected
            assert "/teleoperation" in smoother.wait_for_refusal(*expected)
            other_node.destroy_publisher(publisher)

        start_motion(smoother, driver)
        restarted_commands = []
        driver.node.create_subscription(JointState, "/command", restarted_commands.append, 100)
        assert smoother.wait_for_fault() == ("driver_unavailable", "/command")
        smoother.disarm()
        assert len(restarted_commands) <= 2 and subscription

        start_motion(smoother, driver)
        driver.is_publishing = False
        assert smoother.wait_for_fault() == ("stream_stale", "/state")


def test_positional_command_must_match_the_controllers_parameters():
    group = create_group(["shoulder", "elbow"], topic="/forward/commands", type="float_array")
    with SmootherProcess(fixtures.create_robot_document(groups={"arm": group})) as smoother:
        driver = Driver(smoother, "forward")
        driver.node.declare_parameters("", [("joints", [""]), ("interface_name", "")])
        for joints, interface, expected in [
            (["elbow", "shoulder"], "position", "in the order elbow, shoulder"),
            (["shoulder", "elbow"], "velocity", "takes velocity commands"),
        ]:
            driver.node.set_parameters(
                [Parameter("joints", value=joints), Parameter("interface_name", value=interface)]
            )
            subscription = driver.subscribe(Float64MultiArray, "/forward/commands")
            assert expected in smoother.wait_for_refusal("driver_mismatch", "/forward/commands")
            driver.node.destroy_subscription(subscription)
            smoother.wait_for_refusal("driver_unavailable", "/forward/commands")
        assert not driver.commands
        driver.node.set_parameters([Parameter("interface_name", value="position")])
        driver.subscribe(Float64MultiArray, "/forward/commands")
        start_motion(smoother, driver)


def test_gripper_results_distinguish_a_grasp_from_a_failure():
    groups = {
        "left": create_group(["left"], topic="/left", type="gripper_action", max_effort=5),
        "right": create_group(["right"], topic="/right", type="parallel_gripper_action", max_effort=7),
    }
    with SmootherProcess(fixtures.create_robot_document(groups=groups)) as smoother:
        driver = Driver(smoother)
        goals = {}
        failing_topics = set()

        def create_server(action_type, topic):
            def execute_goal(goal):
                goals[topic] = goal.request.command
                goal.abort()
                return action_type.Result(stalled=topic not in failing_topics)

            return ActionServer(driver.node, action_type, topic, execute_goal)

        create_server(GripperCommand, "/left")
        smoother.wait_for_refusal("driver_unavailable", "/right")
        create_server(ParallelGripperCommand, "/right")
        for topic in "/left", "/right":
            goals.clear()
            failing_topics.clear()
            smoother.arm()
            wait_until(lambda: len(goals) == 2, "a goal for both grippers")
            time.sleep(0.2)
            assert smoother.status.state == "armed"
            smoother.disarm()
            failing_topics.add(topic)
            assert smoother.set_armed(True).success
            assert smoother.wait_for_fault() == ("goal_failed", topic)
        assert (goals["/left"].position, goals["/left"].max_effort) == pytest.approx((0.2, 5))
        assert goals["/right"].name == ["right"]
        assert [*goals["/right"].position, *goals["/right"].effort] == pytest.approx([0.2, 7])


def test_hold_outlives_the_smoother_and_never_commands_old_positions():
    group = create_group(["shoulder"], topic="/command", type="joint_state", after_stop="hold")
    group["joints"]["shoulder"] |= {"continuous": True, "position": [0, 12]}  # one turn from what the driver reports
    with SmootherProcess(fixtures.create_robot_document(groups={"arm": group})) as smoother:
        driver = Driver(smoother)
        subscription = driver.subscribe(JointState, "/command")
        wait_until(lambda: smoother.status.state == "disarmed" and not smoother.status.conditions, "readiness")
        assert not driver.commands
        (first_holder,) = psutil.Process(smoother.process.pid).children()
        start_motion(smoother, driver)
        smoother.process.send_signal(signal.SIGHUP)
        assert smoother.process.wait(10) == 0
        exit_index = len(driver.commands)
        hold_commands = driver.wait_for_commands(25)
        assert np.ptp(hold_commands) == 0 and 0.3 < hold_commands[0][0] < 1
        assert np.abs(np.diff(driver.commands[exit_index - 6 :], axis=0)).max() < 1e-4

        smoother.start_process()
        driver.is_publishing = False
        driver.ignores_commands = True
        wait_until(lambda: not driver.collect_commands(0.1), "the hold to pause")
        driver.positions = driver.positions + 1.2
        driver.is_publishing = True
        assert np.array(wait_until(lambda: driver.collect_commands(0.1), "the hold")) == pytest.approx(
            driver.positions[0]
        )

        # The next smoother takes over, and its holder survives a SIGKILL.
        driver.ignores_commands = False
        start_motion(smoother, driver)
        wait_until(lambda: not is_running(first_holder), "the first holder's exit")
        (second_holder,) = psutil.Process(smoother.process.pid).children()
        smoother.process.kill()
        smoother.process.wait()
        assert np.ptp(driver.wait_for_commands(45)[20:]) == 0  # the first ones may still be the smoother's
        driver.node.destroy_subscription(subscription)
        wait_until(lambda: not is_running(second_holder), "the second holder's exit")


def test_ctrl_c_brakes_before_the_node_exits():
    with SmootherProcess(fixtures.create_robot_document()) as smoother:
        driver = FakeDriver(smoother.create_node("driver"))
        start_motion(smoother, driver)
        smoother.process.send_signal(signal.SIGINT)
        assert smoother.process.wait(10) == 0
        driver.assert_stopped_within_limits()
