"""A camera that three joints pan and tilt over a textured wall, with an object at a random position before it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import fixtures
from episode_io.dataset import Episode, Stream
from episode_io.read import read_dataset
from policy_core.sensors.images import preprocess_image
from policy_models.anomaly.detector import SceneAnomalyDetector
from policy_models.anomaly.scene_features import SceneFeatures
from policy_training.anomaly.scene_fitting import extend_detector, fit_anomaly_detector


def create_wall():
    wall = np.full((700, 700, 3), 120, np.uint8)
    for x, y, *color in np.random.default_rng(0).integers(0, (700, 700, 256, 256, 256), (90, 5)).tolist():
        cv2.rectangle(wall, (x, y), (x + 25, y + 35), color, cv2.FILLED)
    return wall


WALL = create_wall()


def render_image(state, object_position=None, camera_shift=0):
    pan, shoulder, wrist = state
    x, y = np.rint(238 + np.array([120 * pan + camera_shift, 60 * (shoulder + wrist)])).astype(int)
    image = WALL[y : y + 224, x : x + 224].copy()
    return image if object_position is None else cv2.circle(image, object_position, 25, (250, 200, 0), cv2.FILLED)


def create_episode(seed):
    rng = np.random.default_rng(seed)
    states = np.linspace(*rng.uniform(-1, 1, (2, 3)), 25)
    object_position = rng.integers(60, 164, 2).tolist()
    reader = fixtures.InMemoryFrameReader(render_image(state, object_position) for state in states)
    return Episode(seed, 10, states, states, {Stream("wrist"): reader})


@pytest.fixture(scope="module")
def detector():
    return fit_anomaly_detector([create_episode(seed) for seed in range(40)], [], {"wrist": None})


def test_motion_model_separates_observable_from_unobservable_joint_motion(detector):
    motion = detector.camera_motion
    tilting = motion.embed_states(motion.state_mean + [0, 1, 1]) * motion.inverse_std
    canceling = motion.embed_states(motion.state_mean + [0, 1, -1]) * motion.inverse_std
    assert np.linalg.norm(tilting) > 4 * np.linalg.norm(canceling)


def test_motion_model_warps_an_edge_map_to_a_nearby_state(detector):
    states = np.array([[0.3, 0.2, -0.1], [0.15, 0.3, 0.05]])
    target, source = (SceneFeatures.from_image(render_image(state)).edge_map for state in states)
    embeddings = detector.camera_motion.embed_states(states)
    warped = detector.camera_motion.warp_edge_maps(embeddings[0], embeddings[1:], source[None, None])
    assert np.corrcoef(warped.ravel(), target.ravel())[0, 1] > 0.7
    assert np.corrcoef(source.ravel(), target.ravel())[0, 1] < 0.2


@pytest.mark.parametrize("camera_shift", [0, 32])
def test_extended_and_reloaded_detector_flags_only_a_displaced_camera(detector, camera_shift, tmp_path):
    extend_detector(detector, [create_episode(40)], {"wrist": None}).save(tmp_path)
    reloaded = SceneAnomalyDetector.load(tmp_path)
    is_flagged = [
        reloaded.compute_unfamiliarity(render_image(state, (100, 130), camera_shift)[None], state)[0] > 1
        for state in np.random.default_rng(1).uniform(-0.9, 0.9, (40, 3))
    ]
    assert np.mean(is_flagged) >= 0.95 if camera_shift else not any(is_flagged)


@pytest.mark.parametrize(("level", "covered_count"), [(0, 40), (120, 15)])
def test_covered_camera_in_one_episode_stays_unfamiliar(level, covered_count):
    first, *others = read_dataset(fixtures.get_dataset()).episodes[:6]
    covered = np.full_like(fixtures.create_image(), level)
    reader = fixtures.InMemoryFrameReader([covered] * covered_count + list(first.read_frames("top"))[covered_count:])
    detector = fit_anomaly_detector([replace(first, frame_readers={Stream("top"): reader}), *others], [], {"top": None})
    state = others[0].state[5]
    assert detector.compute_unfamiliarity([preprocess_image(others[0].read_frame("top", 5))], state)[0] < 1
    assert detector.compute_unfamiliarity([preprocess_image(covered)], state)[0] > 1
