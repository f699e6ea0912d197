"""The built-in sensor types, and their live readings."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import fixtures
from fixtures import SECOND, T0
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.sensors.interface import create_sensor, decode_vector
from policy_core.sensors.sensor_tracker import SensorTracker


def create_vector(x, y, z, **fields):
    return SimpleNamespace(x=x, y=y, z=z, **fields)


def test_pose_has_the_rotations_axes_for_either_sign_of_its_quaternion():
    rotation_vector = np.array([0.3, -1.2, 0.8])
    angle = np.linalg.norm(rotation_vector)
    quaternion = np.append(rotation_vector / angle * np.sin(angle / 2), np.cos(angle / 2))
    expected = [1, 2, 3, *cv2.Rodrigues(rotation_vector)[0].T[:2].ravel()]
    sensor = create_sensor("pose", "tool")

    def decode_pose(x, y, z, w):
        pose = SimpleNamespace(position=create_vector(1, 2, 3), orientation=create_vector(x, y, z, w=w))
        return decode_vector(sensor, SimpleNamespace(pose=pose))

    for sign in 1, -1:
        assert decode_pose(*sign * quaternion) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(UnderstudyError, match="not a unit quaternion"):
        decode_pose(0, 0, 0, 0)


def test_joint_effort_is_read_by_name_and_another_drivers_message_is_ignored():
    sensor = create_sensor("joint_effort", "torques", joints=["a", "b"])
    assert decode_vector(sensor, SimpleNamespace(name=["b", "c", "a"], effort=[1, 2, 3])).tolist() == [3, 1]
    assert decode_vector(sensor, SimpleNamespace(name=["c"], effort=[])) is None
    with pytest.raises(UnderstudyError, match="no effort of a, b"):
        decode_vector(sensor, SimpleNamespace(name=["a", "b"], effort=[]))


def test_depth_grid_ignores_holes_and_speckles_and_sees_a_small_object():
    rng = np.random.default_rng(0)
    image = np.full((480, 640), 900, np.uint16)
    image[60:180, 100:220] = 600  # a fifth of the first cell
    image[240:, 320:] = 5000
    image[rng.random(image.shape) < 0.01] = 100
    image[rng.random(image.shape) < 0.5] = 0
    image[240:, :320] = 0
    assert create_sensor("depth_grid", "depth", rows=2, columns=2).compute_grid(image).tolist() == [0.6, 0.9, 2, 2]


def test_wrench_is_tared_by_the_readings_before_the_start():
    tracker = SensorTracker(fixtures.create_robot(sensors={"wrist": {"type": "wrench", "topic": "/wrench"}}))

    def add_readings(start, forces):
        for index, force in enumerate(forces):
            tracker.add_message("wrist", fixtures.create_wrench_message(force), start + index * SECOND // 10)

    add_readings(T0, [50, 10, 12, 14])
    start = T0 + 3 * SECOND // 10
    tracker.set_tare(start)
    add_readings(start + SECOND // 10, [20] * 20)
    now = start + 2 * SECOND
    assert tracker.sample_features(now)["observation.wrist"][2] == 8
    tracker.set_tare(None)
    assert tracker.sample_features(now)["observation.wrist"][2] == 0


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        ({"type": "array"}, "size: Missing required"),
        ({"type": "depth_grid", "options": {"rows": 500}}, "rows: Input should be less than or equal to 32"),
        ({"type": "pose", "max_force": 30}, "need type wrench"),
    ],
)
def test_invalid_sensor_is_refused(sensor, message):
    with pytest.raises(UnderstudyError, match=message):
        load_robot(fixtures.write_robot_file(sensors={"input": sensor | {"topic": "/input"}}))
