"""The launched graph, with a real policy, driving a robot that this process emulates."""

import os
import signal
import time

import numpy as np
import pytest
from sensor_msgs.msg import Image
from trajectory_msgs.msg import JointTrajectory

import fixtures
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.media.frames import read_preprocessed_frames
from episode_io.read import read_dataset
from launch_fixtures import SMOOTHER, DriverGraphTest, create_test_description, get_process_id, include_launch_file
from policy_core.chunk import Observation
from policy_core.sensors.images import decode_image
from policy_models.load import load_policy
from policy_ros.messages import read_chunk
from policy_training.data.split import DatasetSplit
from policy_training.knn.train_knn import KnnTrainingConfig, train_knn

IMAGE_SIZE = 720, 1280
CROP = {"cameras__top__crop": [40, 20, 1200, 680]}
DIRECTORY = fixtures.TEMP_DIRECTORY / "wide camera"
DATASET = DIRECTORY / "dataset"
POLICY = DIRECTORY / "policy"


@pytest.mark.launch_test
def generate_test_description():
    bags = [fixtures.write_bag(DIRECTORY / f"bag {goal}", goal, 1.5, IMAGE_SIZE) for goal in (0.3, 0.45, 0.6)]
    convert_sources(bags, fixtures.create_robot(**CROP), DATASET)
    config = KnnTrainingConfig(encoder=fixtures.get_encoder(), neighbor_count=12)
    train_knn(DatasetSplit.from_dataset(read_dataset(DATASET), 0), POLICY, config)
    robot_file = fixtures.write_robot_file(**CROP)
    return create_test_description(include_launch_file("robot.launch.py", robot=robot_file, policy=POLICY))


class TestGraph(DriverGraphTest):
    @classmethod
    def create_endpoints(cls):
        super().create_endpoints()
        cls.record_topic(JointTrajectory, "/policy/chunk")
        cls.record_topic(Image, "/observation/top")
        cls.images = [fixtures.create_image(0.5, step / 50, IMAGE_SIZE) for step in range(7)]

    def reset_driver(self):
        super().reset_driver()
        self.driver.create_frame = self.create_frame

    def create_frame(self, stamp):
        return stamp, self.images[stamp // 50_000_000 % len(self.images)]

    def test_policy_drives_joints_that_are_reported_out_of_order(self):
        self.start_policy()
        self.wait_for_shoulder(0.4)
        self.set_armed(False)
        self.driver.assert_stopped_within_limits()
        displacement = self.driver.positions - 0.2
        assert displacement == pytest.approx(displacement[0] * np.array([1, -0.6, 0.3]), abs=0.03)

    def test_late_camera_never_reverses_the_arm(self):
        self.start_policy()
        start = self.get_time()
        self.driver.create_frame = lambda now: self.create_frame(now - min((now - start) // 2, fixtures.SECOND // 4))
        self.wait_for_shoulder(0.4)
        assert (np.diff(self.driver.get_commanded_path()[1][:, 0]) > -1e-9).all()

    def test_rearming_starts_from_the_measured_positions(self):
        self.start_policy()
        self.wait_for_shoulder(0.35)
        self.reset_robot()
        self.start_policy()
        self.set_armed(False)
        self.driver.assert_stopped_within_limits()
        assert self.driver.commands[0].points[0].positions == pytest.approx([0.2, 0.2], abs=1e-3)

    def test_chunk_starts_from_the_state_at_its_stamp(self):
        self.driver.create_frame = lambda now: self.create_frame(now - fixtures.SECOND // 4)
        time.sleep(0.3)  # until the stamps increase again
        self.start_policy()
        self.wait_for_shoulder(0.35)
        chunk = read_chunk(self.messages["/policy/chunk"][-1])
        current_position = self.driver.positions[0]
        stamps, path = self.driver.get_commanded_path()
        observed_position = np.interp(0, stamps - chunk.stamp, path[:, 0])
        assert abs(chunk.positions[0, 0] - observed_position) < (current_position - observed_position) / 2

    def test_camera_on_another_clock_stops_the_robot(self):
        self.start_policy()
        self.driver.create_frame = lambda now: self.create_frame(now + 30 * fixtures.SECOND)
        self.wait_for_fault(SMOOTHER)
        self.wait_for_status("/knn_vinn", "s in the future")
        self.driver.assert_stopped_within_limits()

    def test_commands_stay_near_a_blocked_arm(self):
        self.start_policy()
        self.driver.is_blocked = True
        time.sleep(2)
        self.set_armed(False)
        self.driver.assert_stopped_within_limits()
        assert self.driver.get_commanded_path()[1][:, 0].max() < self.driver.positions[0] + 0.25

    def test_camera_failure_latches_a_fault(self):
        first_stamps = {}
        for create_frame, expected in [
            (None, "has been silent"),
            (lambda now: (first_stamps.setdefault("top", now), self.images[0]), "repeats one stamp"),
            (lambda now: (now, self.images[0]), "is frozen"),
        ]:
            self.start_policy()
            self.driver.create_frame = create_frame
            self.wait_for_fault(SMOOTHER)
            self.wait_for_status("/knn_vinn", f"/top/image (camera top) {expected}")
            self.driver.assert_stopped_within_limits()
            command_count = len(self.driver.commands)
            self.driver.create_frame = self.create_frame
            self.wait_for_status("/knn_vinn", "running")
            assert self.get_status(SMOOTHER).state == "fault" and len(self.driver.commands) == command_count
            self.reset_robot()

    def test_frame_gives_the_same_tensor_and_action_in_training_and_live(self):
        episode = read_dataset(DATASET).episodes[1]
        image = episode.read_frame("top", 0)
        self.driver.create_frame = lambda now: (now, image)
        policy = load_policy(POLICY)
        training_image = next(read_preprocessed_frames(episode, policy.card.cameras, 1))[0]
        chunk = self.wait_for_next_chunk()
        assert (decode_image(self.messages["/observation/top"][-1]) == training_image).all()
        expected = policy.predict(Observation({"top": image}, self.driver.positions))
        assert chunk.positions == pytest.approx(expected.positions, abs=1e-6)

    def test_suspended_policy_does_not_stall_the_smoother(self, proc_info):
        self.start_policy()
        os.kill(process_id := get_process_id(proc_info, "knn_vinn"), signal.SIGSTOP)
        try:
            command_count = len(self.driver.commands)
            self.wait_for_status(SMOOTHER, "fault: no fresh chunk on policy/chunk")
        finally:
            os.kill(process_id, signal.SIGCONT)
        self.driver.assert_stopped_within_limits()
        assert len(self.driver.commands) > command_count + 15 and self.get_status(SMOOTHER).state == "fault"
