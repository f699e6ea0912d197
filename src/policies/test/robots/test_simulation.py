"""A simulation and a real robot's graph on one network, both given a policy trained in simulation.

The simulated robot runs behind the real joint_trajectory_controller.
"""

import subprocess

import pytest
from launch.actions import GroupAction
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

import fixtures
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.media.video import read_video
from episode_io.read import read_dataset
from launch_fixtures import GraphTest, create_test_description, include_launch_file
from policy_core.robot.loader import load_robot
from policy_training.data.split import DatasetSplit
from policy_training.knn.train_knn import KnnTrainingConfig, train_knn

ARM_TOPIC = "/joint_trajectory_controller/joint_trajectory"
HAND_TOPIC = "/dg5f_left/dg5f_left_controller/joint_trajectory"


@pytest.mark.launch_test
def generate_test_description():
    data = fixtures.TEMP_DIRECTORY / "sample dataset"
    policy = fixtures.TEMP_DIRECTORY / "sample policy"
    convert_sources([fixtures.SAMPLE_BAG], load_robot("hyundai_left"), data)
    train_knn(
        DatasetSplit.from_dataset(read_dataset(data), 0, uses_images=False), policy, KnnTrainingConfig(neighbor_count=4)
    )
    parameters = fixtures.TEMP_DIRECTORY / "parameters.yaml"
    # The first reset then gives the layout of the sample bag.
    parameters.write_text("/sim/simulator:\n  ros__parameters:\n    seed: 2\n")
    # Beside two graphs on two cores, software rendering can exceed the default camera timeout.
    document = load_robot("hyundai_left").model_dump(mode="json", exclude_unset=True) | {"timeouts": {"camera": 2}}
    robot_file = fixtures.write_robot_file(document)
    simulation = {"sim": "true", "controller": "ros2_control", "params_file": parameters, "robot": robot_file}
    return create_test_description(
        GroupAction([include_launch_file("hyundai_left.launch.py", policy=policy)]),
        GroupAction([include_launch_file("robot.launch.py", policy=policy, **simulation)]),
    )


class TestSimulation(GraphTest):
    @classmethod
    def create_endpoints(cls):
        for topic in ARM_TOPIC, HAND_TOPIC:
            cls.record_topic(JointTrajectory, topic)
        cls.record_topic(JointTrajectory, "/policy/chunk")
        cls.record_topic(JointState, "/joint_states")

    def test_simulated_policy_cannot_be_armed_on_a_real_robot(self):
        self.wait_for_status("/trajectory_smoother", "trained on simulated data", 60)
        response = self.set_armed()
        assert not response.success and "trained on simulated data" in response.message

    def test_simulated_robot_does_its_task_and_the_real_topics_stay_silent(self):
        video = fixtures.TEMP_DIRECTORY / "trial.mp4"
        command = ["ros2", "run", "robot_sim", "trials", "--ros-args", "-p", "trials:=1", "-p", f"video:={video}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=200)
        assert result.stdout == "1 of 1 trials succeeded\n", result.stderr
        assert not any(self.messages.values())
        assert self.get_status_message("/sim/simulator") == "simulating"
        first_frame, later_frame = read_video(video, 0, 15, 31, stride=30)
        assert (first_frame != later_frame).mean() > 0.02
