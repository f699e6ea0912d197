"""farm_uf850's launch file against its simulator, with the arm behind a PID controller."""

import json
import subprocess

import numpy as np
import pytest
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

import fixtures
from launch_fixtures import GraphTest, create_test_description, include_launch_file, wait_until
from policy_core.robot.loader import load_robot

DOCUMENT = load_robot("farm_uf850").model_dump(mode="json")
DOCUMENT["groups"]["arm"]["command"] |= {"topic": "/pid/reference", "type": "multi_dof"}
DOCUMENT["groups"]["gripper"]["joints"]["drive_joint"]["home"] = 0.6
ROBOT = fixtures.write_robot_file(DOCUMENT)


@pytest.mark.launch_test
def generate_test_description():
    return create_test_description(
        include_launch_file("farm_uf850.launch.py", robot=ROBOT, sim="true", policy="missing")
    )


class TestFarm(GraphTest):
    @classmethod
    def create_endpoints(cls):
        cls.record_topic(JointState, "/sim/ufactory/joint_states")
        cls.record_topic(JointState, "/sim/joint_states")
        cls.record_topic(JointState, "/sim/xarm_gripper/gripper_action/goals")
        cls.record_topic(JointTrajectory, "/uf850_traj_controller/joint_trajectory")

    def test_arm_and_gripper_go_home_through_their_drivers_without_a_policy(self):
        wait_until(lambda: self.call_service(Trigger, "/sim/smoother/home", Trigger.Request()).success, "homing", 60)
        self.wait_for_status("/sim/trajectory_smoother", "homing")
        self.wait_for_status("/sim/trajectory_smoother", "disarmed")
        arm = self.messages["/sim/ufactory/joint_states"][-1]
        gripper = self.messages["/sim/joint_states"][-1]
        assert [*arm.position, *gripper.position] == pytest.approx([0, -0.3, -0.8, 0, -0.6, 0, 0.6 * 0.85], abs=0.01)
        goals = [goal.position[0] for goal in self.messages["/sim/xarm_gripper/gripper_action/goals"]]
        assert 5 < len(goals) < 40 and (np.diff(goals) > 0).all()
        assert self.get_status_message("/sim/simulator") == "simulating"
        assert not self.messages["/uf850_traj_controller/joint_trajectory"]

    def test_check_gives_every_topics_rate_and_names_a_mistyped_one(self):
        document = json.loads(json.dumps(DOCUMENT).replace("/camera/base/color", "/camera/bse/color"))
        command = [
            "ros2",
            "run",
            "policies",
            "check",
            "--robot",
            fixtures.write_robot_file(document),
            "--sim",
            "--json",
        ]
        result = json.loads(subprocess.check_output(command))
        rows = {row["topic"]: row for row in result["topics"]}
        assert "no policy at" in result["problems"][-1]
        assert "did you mean /sim/camera/base/color/image_raw?" in rows["/sim/camera/bse/color/image_raw"]["problem"]
        assert rows["/sim/camera/wrist/color/image_raw"]["hz"] and rows["/sim/joint_states"]["age_ms"] > 0
        assert rows["/sim/joint_states"]["qos"] == "reliable, volatile"
        assert not rows["/sim/pid/reference"]["problem"] and not rows["/sim/xarm_gripper/gripper_action"]["problem"]
