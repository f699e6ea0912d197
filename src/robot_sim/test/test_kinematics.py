"""The built-in URDFs against their manufacturers' data."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fixtures
from policy_core.robot.loader import load_robot
from robot_sim.simulation.physics import mujoco
from robot_sim.tasks.framing import FramingTask
from robot_sim.tasks.hook import HookTask
from robot_sim.tasks.stack import StackTask


def compute_kinematics(model, joint_positions):
    data = mujoco.MjData(model)
    data.qpos[: len(joint_positions)] = joint_positions
    mujoco.mj_kinematics(model, data)
    return data


def compute_urdf_pose(path, joint_names, angles):
    """The frame after the last of `joint_names`, relative to the first one's parent, computed without MuJoCo."""
    joints = {joint.get("name"): joint for joint in ElementTree.parse(path).getroot().findall("joint")}
    position = np.zeros(3)
    rotation = Rotation.identity()
    for name, angle in zip(joint_names, angles, strict=True):
        xyz, rpy, axis = (
            np.array(joints[name].find(tag).get(key, "0 0 0").split(), float)
            for tag, key in (("origin", "xyz"), ("origin", "rpy"), ("axis", "xyz"))
        )
        position += rotation.apply(xyz)
        rotation = rotation * Rotation.from_euler("xyz", rpy) * Rotation.from_rotvec(axis * angle)
    return position, rotation.as_matrix()


@pytest.mark.parametrize("gripper_joints", [[], ["drive_joint", "left_finger_joint"]])
def test_uf850_kinematics_match_the_manufacturer_urdf(gripper_joints):
    path = fixtures.get_real_data("urdf/uf850/uf850_with_gripper.urdf")
    names = [f"joint{index}" for index in range(1, 7)] + gripper_joints
    data = compute_kinematics(StackTask().model, np.random.default_rng(0).uniform(-1, 1, 8))
    position, rotation = compute_urdf_pose(path, names, data.qpos[: len(names)])
    tip = data.body("left_finger" if gripper_joints else "link_6")
    assert tip.xpos == pytest.approx(position, abs=1e-5)
    assert tip.xmat.reshape(3, 3) == pytest.approx(rotation, abs=1e-4)


@pytest.mark.parametrize("finger", [None, 1, 2, 3, 4, 5])
def test_hyundai_kinematics_match_the_manufacturer_urdf(finger):
    product = "dg5f" if finger else "hdr35"
    (path,) = [path for path in fixtures.get_real_data("urdf").rglob("*.urdf") if product in str(path).lower()]
    data = compute_kinematics(HookTask().model, np.random.default_rng(0).uniform(-1, 1, 26))
    prefix = f"lj_dg_{finger}" if finger else "j"
    names = [name for name in load_robot("hyundai_left").joint_names if name.startswith(prefix)]
    position, rotation = compute_urdf_pose(path, names, [data.joint(name).qpos[0] for name in names])
    root, tip = map(data.body, ("palm", f"finger_{finger}_4") if finger else ("base_link", "link_6"))
    inverse_rotation = root.xmat.reshape(3, 3).T
    assert inverse_rotation @ (tip.xpos - root.xpos) == pytest.approx(position, abs=5e-4)
    assert inverse_rotation @ tip.xmat.reshape(3, 3) == pytest.approx(rotation, abs=1e-3)


def test_iris_kinematics_match_the_published_table():
    """The reference is in MuJoCo's XML format, which takes the table's Euler angles unchanged."""
    table = [("0 0 .2487", "0 0 0"), (".0218 0 .059", "0 90 180"), (".299774 0 -.0218", "0 0 0")]
    table += [(".02 0 0", "0 90 0"), ("0 0 .315", "0 -90 0"), (".042824 0 0", "0 90 180")]
    bodies = "".join(f'<body pos="{position}" euler="{euler}"><joint/><geom size=".01"/>' for position, euler in table)
    reference_model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}{'</body>' * 6}</worldbody></mujoco>")
    joint_positions = [0.3, -0.5, 0.7, 0.9, -1.1, 1.3]
    expected = compute_kinematics(reference_model, joint_positions)
    tip = compute_kinematics(FramingTask().model, joint_positions).body("link_6")
    assert tip.xpos == pytest.approx(expected.xpos[6], abs=1e-4)
    assert tip.xmat == pytest.approx(expected.xmat[6], abs=1e-4)
