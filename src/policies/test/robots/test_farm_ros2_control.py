"""farm_uf850's simulation, with the real joint_trajectory_controller and a ParallelGripperCommand server."""

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from control_msgs.action import ParallelGripperCommand
from control_msgs.msg import JointTrajectoryControllerState, SpeedScalingFactor
from rclpy.action import ActionClient
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

import fixtures
from launch_fixtures import GraphTest, create_test_description, include_launch_file, wait_until
from policy_core.robot.loader import load_robot
from policy_core.stamps import read_time
from policy_ros import qos
from robot_sim.simulation.simulation import Simulation
from robot_sim.tasks.builtin import create_builtin_task

DOCUMENT = load_robot("farm_uf850").model_dump(mode="json")
DOCUMENT["groups"]["gripper"]["command"]["type"] = "parallel_gripper_action"
ROBOT_FILE = fixtures.write_robot_file(DOCUMENT)
ROBOT = load_robot(ROBOT_FILE)
CONTROLLER = "/sim/uf850_traj_controller"
STATE_TOPICS = {name: f"/sim{group.state.topic}" for name, group in ROBOT.groups.items()}


@pytest.mark.launch_test
def generate_test_description():
    arguments = {"robot": ROBOT_FILE, "sim": "true", "controller": "ros2_control", "side": "robot"}
    return create_test_description(include_launch_file("farm_uf850.launch.py", **arguments))


class TestFarmRos2Control(GraphTest):
    @classmethod
    def create_endpoints(cls):
        for topic in set(STATE_TOPICS.values()):
            cls.record_topic(JointState, topic)
        cls.record_topic(JointTrajectoryControllerState, f"{CONTROLLER}/controller_state")
        cls.scaling = cls.node.create_publisher(SpeedScalingFactor, f"{CONTROLLER}/speed_scaling_input", qos.LATCHED)
        cls.gripper = ActionClient(cls.node, ParallelGripperCommand, "/sim/xarm_gripper/gripper_action")

    def setUp(self):
        wait_until(lambda: self.get_positions("arm"), "joint states", 60)

    def get_positions(self, group, min_stamp=0):
        return [
            list(message.position)
            for message in list(self.messages[STATE_TOPICS[group]])
            if message.name == list(ROBOT.groups[group].joints) and read_time(message.header.stamp) > min_stamp
        ]

    def get_controller_state(self):
        return wait_until(lambda: self.messages[f"{CONTROLLER}/controller_state"], "controller_state")[-1]

    def set_speed_scaling(self, factor):
        self.scaling.publish(SpeedScalingFactor(factor=factor))
        wait_until(lambda: self.get_controller_state().speed_scaling_factor == factor, f"factor {factor}")

    def test_homing_moves_the_arm_through_the_controller(self):
        wait_until(lambda: self.call_service(Trigger, "/sim/smoother/home", Trigger.Request()).success, "homing")
        expected = pytest.approx([0, -0.3, -0.8, 0, -0.6, 0], abs=0.002)
        wait_until(lambda: self.get_positions("arm")[-1] == expected, "the home position")
        wait_until(lambda: list(self.get_controller_state().output.positions) == expected, "the controller's output")
        self.wait_for_status("/sim/trajectory_smoother", "disarmed")

    def test_arm_stays_at_the_start_positions_after_a_reset_even_at_zero_speed(self):
        self.set_speed_scaling(0.0)
        self.addCleanup(self.set_speed_scaling, 1.0)
        previous = self.get_positions("arm")[-1]
        simulation = Simulation(ROBOT, create_builtin_task(ROBOT))
        simulation.reset(int(self.call_service(Trigger, "/sim/reset", Trigger.Request()).message.split()[-1]))
        reset_time = self.get_time()
        expected = simulation.get_driver_positions("arm")
        wait_until(lambda: len(self.get_positions("arm", reset_time)) > 40, "joint states after the reset")
        assert np.abs(expected - previous).max() > 0.02
        assert np.abs(self.get_positions("arm", reset_time) - expected).max() < 0.002
        wait_until(lambda: list(self.get_controller_state().output.positions) == pytest.approx(expected), "the output")

    def test_gripper_executes_parallel_gripper_goals_and_aborts_an_empty_one(self):
        assert self.gripper.wait_for_server(20)
        for positions, expected_status in ([], GoalStatus.STATUS_ABORTED), ([0.4], GoalStatus.STATUS_SUCCEEDED):
            goal = ParallelGripperCommand.Goal(command=JointState(name=["drive_joint"], position=positions))
            assert self.gripper.send_goal(goal).status == expected_status
        wait_until(lambda: abs(self.get_positions("gripper")[-1][0] - 0.4) < 0.01, "the gripper to reach 0.4")
