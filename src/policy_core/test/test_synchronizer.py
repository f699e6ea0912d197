import numpy as np
import pytest

import fixtures
from fixtures import SECOND, T0
from policy_core.sensors.synchronizer import ObservationSynchronizer
from policy_core.status import format_conditions

MS = SECOND // 1000


def add_joint_states(synchronizer, stamp, positions, now=None):
    synchronizer.joints.update_state("/arm/state", fixtures.JOINTS[:2], positions[:2], stamp, now or stamp)
    synchronizer.joints.update_state("/hand/state", fixtures.JOINTS[2:], positions[2:], stamp, now or stamp)


def test_state_is_interpolated_at_the_image_stamp():
    synchronizer = ObservationSynchronizer(fixtures.create_robot())
    for time in range(0, 101, 20):
        add_joint_states(synchronizer, T0 + time * MS, [time / 100] * 3)
    synchronizer.add_image("top", T0 + 30 * MS, fixtures.create_image(), T0 + 100 * MS)
    observation = synchronizer.get_latest_observation(T0 + 100 * MS)
    assert observation.stamp == T0 + 30 * MS
    assert observation.state == pytest.approx([0.3] * 3)


def test_cameras_are_paired_by_stamp_not_by_arrival():
    synchronizer = ObservationSynchronizer(fixtures.create_robot(cameras__side={"topic": "/side"}))
    now = T0 + 110 * MS
    add_joint_states(synchronizer, now, [0, 0, 0])
    for name, time in [("top", 0), ("top", 50), ("top", 100), ("side", 2), ("side", 52)]:
        synchronizer.add_image(name, T0 + time * MS, np.full((2, 2, 3), time), now)
    images = synchronizer.get_latest_observation(now).images
    assert {name: image.max() for name, image in images.items()} == {"top": 50, "side": 52}


def test_frame_is_not_paired_with_a_camera_that_started_later():
    synchronizer = ObservationSynchronizer(fixtures.create_robot(cameras__side={"topic": "/side"}))
    now = T0 + 60 * MS
    add_joint_states(synchronizer, now, [0, 0, 0])
    for name, time, is_complete in [("top", 0, False), ("side", 50, False), ("top", 50, True)]:
        synchronizer.add_image(name, T0 + time * MS, np.full((2, 2, 3), time), now)
        assert bool(synchronizer.get_latest_observation(now)) == is_complete


def test_joints_of_one_topic_may_arrive_in_separate_messages():
    synchronizer = ObservationSynchronizer(fixtures.create_robot())
    synchronizer.joints.update_state("/hand/state", ["grip"], [0.3], T0, T0)
    synchronizer.joints.update_state("/arm/state", ["elbow"], [0.2], T0, T0)
    assert fixtures.get_codes(synchronizer.get_conditions(T0))[0] == ("joint_missing", "shoulder")
    synchronizer.joints.update_state("/arm/state", ["shoulder"], [0.1], T0 - MS, T0)
    assert synchronizer.joints.get_positions(T0) == pytest.approx([0.1, 0.2, 0.3])


@pytest.mark.parametrize(("offset", "message"), [(3, "3.00 s in the future"), (-3, "3.00 s in the past")])
def test_stream_on_another_clock_is_never_fresh(offset, message):
    synchronizer = ObservationSynchronizer(fixtures.create_robot())
    add_joint_states(synchronizer, T0 + offset * SECOND, [0, 0, 0], T0)
    assert f"/arm/state is stamped {message}" in synchronizer.get_conditions(T0)[0].message
    assert synchronizer.get_latest_observation(T0) is None


@pytest.mark.parametrize(
    ("has_new_stamps", "velocity", "message"), [(False, 0, "repeats one stamp"), (True, 0.5, "frozen"), (True, 0, "")]
)
def test_frozen_camera_is_distinguished_from_a_static_scene(has_new_stamps, velocity, message):
    synchronizer = ObservationSynchronizer(fixtures.create_robot())
    for now in range(T0, T0 + 700 * MS, 50 * MS):
        add_joint_states(synchronizer, now, [velocity * (now - T0) / SECOND] * 3)
        synchronizer.add_image("top", now if has_new_stamps else T0, fixtures.create_image(), now)
    assert message in format_conditions(synchronizer.get_conditions(now))
    assert (synchronizer.get_latest_observation(now) is None) == bool(message)


def test_unstamped_states_use_the_arrival_time_and_time_out():
    synchronizer = ObservationSynchronizer(fixtures.create_robot())
    for time in range(0, 101, 20):
        add_joint_states(synchronizer, 0, [time / 100] * 3, T0 + time * MS)
    synchronizer.add_image("top", T0 + 30 * MS, fixtures.create_image(), T0 + 100 * MS)
    assert synchronizer.get_latest_observation(T0 + 100 * MS).state == pytest.approx([0.3] * 3)
    assert fixtures.get_codes(synchronizer.get_conditions(T0 + 400 * MS))[0] == ("stream_stale", "/arm/state")
