"""The published networks at full size, on their real backbones: trained for two steps, and then served."""

import functools

import cv2
import pytest
from launch.actions import GroupAction
from sensor_msgs.msg import Image
from trajectory_msgs.msg import JointTrajectory

import fixtures
from bag_to_episodes.conversion.convert import convert_sources
from launch_fixtures import FakeDriver, GraphTest, create_test_description, include_launch_file
from policy_core.chunk import Observation
from policy_models.load import load_policy
from policy_ros import qos
from policy_ros.messages import create_header, create_image_message

FAMILIES = "patch_policy", "cvae_act"
DIRECTORY = fixtures.TEMP_DIRECTORY / "reference networks"


@functools.cache
def get_policy(family):
    return load_policy(DIRECTORY / family)


@pytest.mark.launch_test
def generate_test_description():
    robot_file = fixtures.write_robot_file(policy__max_rate=2, timeouts={"camera": 2, "joint_state": 2})
    bags = [fixtures.write_bag(DIRECTORY / f"bag {goal}", goal, seconds=1.0) for goal in (-0.5, 0.5)]
    convert_sources(bags, fixtures.create_robot(), DIRECTORY / "dataset")
    graphs = []
    for family in FAMILIES:
        options = "--holdout", 0, "--preset", "reference", "--steps", 2, "--batch", 2, "--precision", "fp32"
        fixtures.call_command("train", family, DIRECTORY / "dataset", "--out", DIRECTORY / family, *options)
        get_policy(family)  # compiled once, here, and not by two nodes at a time
        graph = include_launch_file("robot.launch.py", robot=robot_file, policy=DIRECTORY / family, namespace=family)
        graphs.append(GroupAction([graph]))
    return create_test_description(*graphs)


class TestReferenceNetworks(GraphTest):
    @classmethod
    def create_endpoints(cls):
        cls.driver = FakeDriver(cls.node)
        cls.driver.create_frame = lambda now: (now, fixtures.create_image())
        for family in FAMILIES:
            cls.record_topic(JointTrajectory, f"/{family}/policy/chunk")

    def assert_matches_offline_policy(self, family, step_count, goal=None):
        """Return the node's positions."""
        policy = get_policy(family)
        policy.reset()
        expected = policy.predict(Observation({"top": fixtures.create_image()}, self.driver.positions, goal=goal))
        positions = self.wait_for_next_chunk(f"/{family}/policy/chunk").positions
        assert positions.shape == (step_count, 3) and positions == pytest.approx(expected.positions, abs=1e-6)
        assert "torch" not in self.get_status_message(f"/{family}/{family}")
        return positions

    def test_patch_policy_serves_50_steps(self):
        self.assert_matches_offline_policy("patch_policy", 50)

    def test_cvae_act_waits_for_a_goal_from_a_topic_or_a_file(self):
        self.wait_for_status("/cvae_act/trajectory_smoother", "no goal image", 60)
        assert not self.set_armed(namespace="/cvae_act").success and not self.messages["/cvae_act/policy/chunk"]
        left_goal = fixtures.create_image(-0.6)
        publisher = self.node.create_publisher(Image, "/cvae_act/policy/goal_image", qos.LATCHED)
        publisher.publish(create_image_message(left_goal, create_header(0)))
        left_positions = self.assert_matches_offline_policy("cvae_act", 15, left_goal)

        right_goal = fixtures.create_image(0.6)
        cv2.imwrite(str(DIRECTORY / "goal.png"), right_goal[..., ::-1])
        assert "no image at" in self.set_parameter("/cvae_act/cvae_act", "goal", "missing.png").reason
        assert self.set_parameter("/cvae_act/cvae_act", "goal", str(DIRECTORY / "goal.png")).successful
        assert abs(self.assert_matches_offline_policy("cvae_act", 15, right_goal) - left_positions).max() > 1e-4
