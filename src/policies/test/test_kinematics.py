import numpy as np
import pytest

from policies.monitor.kinematics import KinematicModel
from policy_core.robot.loader import BUILTIN_CONFIG_DIRECTORY, load_robot


def test_mimic_joints_follow_the_grippers_drive_joint():
    robot = load_robot("farm_uf850")
    model = KinematicModel((BUILTIN_CONFIG_DIRECTORY / robot.monitor.urdf).read_text(), robot)
    poses = model.compute_link_poses(np.array([0, 0, 0, 0, 0, 0, 1.0]))
    knuckle_angle = 2 * np.arccos(np.dot(poses["left_knuckle"][1], poses["link_6"][1]))
    assert knuckle_angle == pytest.approx(0.85) and poses["left_finger"][1] == pytest.approx(poses["link_6"][1])
