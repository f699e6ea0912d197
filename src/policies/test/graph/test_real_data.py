"""The published method on a real robot's dataset, through the nodes."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from trajectory_msgs.msg import JointTrajectory

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from episode_io.read import read_dataset
from launch_fixtures import GraphTest, create_test_description, include_launch_file, wait_until
from policy_core.chunk import Observation
from policy_models.knn.policy import KnnPolicy
from policy_ros.messages import read_chunk
from policy_training.data.split import DatasetSplit
from policy_training.knn.train_knn import KnnTrainingConfig, train_knn

CLOTH = "lerobot-v21-so101-cloth"
POLICY = fixtures.TEMP_DIRECTORY / "cloth policy"
PERIOD = fixtures.SECOND // 20


def truncate_episode(episode, frame_count):
    return replace(episode, state=episode.state[:frame_count], action=episode.action[:frame_count])


@pytest.mark.launch_test
def generate_test_description():
    cloth = fixtures.get_real_data(CLOTH)
    dataset = read_dataset(cloth)
    episodes = [truncate_episode(dataset.episodes[5], 48)]
    train_knn(
        DatasetSplit.from_dataset(replace(dataset, episodes=episodes), 0),
        POLICY,
        KnnTrainingConfig(is_reference=True, reduced_precision=False),
    )
    limits = {"position": [0, 4096], "velocity": 2000, "acceleration": 20000, "jerk": 400000}
    joints = {name: dict(limits) for name in dataset.joint_names}
    robot = fixtures.write_robot_file({
        "name": "two_arms",
        "fps": 20,
        "groups": {"arms": {"state": {"topic": "/servos"}, "command": {"topic": "/targets"}, "joints": joints}},
        "cameras": {"left": {"topic": "/cam0", "alias": "cam0"}, "right": {"topic": "/cam1", "alias": "cam1"}},
    })  # fmt: skip
    return create_test_description(
        include_launch_file("robot.launch.py", robot=robot, policy=POLICY, use_sim_time="true")
    )


class TestRealData(GraphTest):
    @classmethod
    def create_endpoints(cls):
        cls.record_topic(JointTrajectory, "/policy/chunk")

    def test_played_bag_gives_the_offline_policys_chunks(self):
        dataset = read_dataset(fixtures.get_real_data(CLOTH))
        episode = dataset.episodes[-1]
        bag_path = fixtures.TEMP_DIRECTORY / "cloth bag"
        episode = truncate_episode(episode, 60)
        frames = {camera: list(episode.read_frames(camera)) for camera in dataset.cameras}
        with BagWriter(bag_path) as bag:
            for row, state in enumerate(episode.state):
                bag.write_joint_state("/servos", fixtures.T0 + row * PERIOD, dataset.joint_names, state)
                for camera, images in frames.items():
                    bag.write_image(f"/{camera}", fixtures.T0 + row * PERIOD, images[row])
        wait_until(lambda: self.get_status("/knn_vinn").state == "waiting", "the policy to load", 90)
        subprocess.run(["ros2", "bag", "play", bag_path, "--clock", "100", "-d", "2", "-r", "0.5"], check=True)

        policy = KnnPolicy(POLICY)
        chunks = [read_chunk(message) for message in self.messages["/policy/chunk"]]
        assert len(chunks) > len(episode) / 4

        def has_offline_result(chunk, second_camera_offset):
            row, remainder = divmod(chunk.stamp - fixtures.T0, PERIOD)
            images = {"cam0": frames["cam0"][row], "cam1": frames["cam1"][(row + second_camera_offset) % len(episode)]}
            expected = policy.predict(Observation(images, episode.state[row]))
            return remainder == 0 and np.allclose(chunk.positions, expected.positions, rtol=1e-6)

        # Where the second camera's frame is lost under load, the node takes an adjacent one.
        other_chunks = [chunk for chunk in chunks if not has_offline_result(chunk, 0)]
        assert len(other_chunks) <= 2
        assert all(has_offline_result(chunk, -1) or has_offline_result(chunk, 1) for chunk in other_chunks)
