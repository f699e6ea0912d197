"""The anomaly detector, fitted to a few rendered demonstrations, in closed loop with the expert."""

import functools
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

import fixtures
from episode_io.dataset import Episode, Stream
from policy_core.robot.loader import load_robot
from policy_core.sensors.images import preprocess_image
from policy_training.anomaly.scene_fitting import fit_anomaly_detector
from robot_sim.rollout.episode import run_episode
from robot_sim.simulation.cameras import CameraRenderer
from robot_sim.simulation.faults import FaultInjector
from robot_sim.tasks.expert import Expert
from robot_sim.tasks.hook import HookTask
from robot_sim.tasks.interface import RolloutOptions

ROBOT = load_robot("hyundai_left")


def create_env(**options):
    return closing(HookTask().create_env(ROBOT, RolloutOptions(**options)))


def stack_images(images):
    return np.array([preprocess_image(image) for image in images.values()])


def record_frames(env, seed, stride):
    """The (frames, cameras, 224, 224, 3) images and (frames, joints) states of every `stride`-th control period."""
    log = run_episode(env, ROBOT, Expert(env.simulation), seed).log
    return np.array([stack_images(log.render_images(stamp)) for stamp in log.stamps[::stride]]), log.positions[::stride]


@functools.cache
def get_detector():
    episodes = []
    with create_env(latency=0, uses_images=False) as env:
        for seed in range(12):
            images, states = record_frames(env, seed, 20)
            readers = {Stream(name): fixtures.InMemoryFrameReader(images[:, i]) for i, name in enumerate(ROBOT.cameras)}
            episodes.append(Episode(seed, 5, states, states, readers))
    return fit_anomaly_detector(episodes[:10], episodes[10:], dict.fromkeys(ROBOT.cameras))


class MonitoredExpert(Expert):
    def predict(self, observation):
        scores = get_detector().compute_unfamiliarity(stack_images(observation.images), observation.state)
        return replace(super().predict(observation), unfamiliarity=dict(zip(observation.images, scores, strict=True)))


@contextmanager
def run_monitored_expert(seed, **options):
    get_detector()
    with create_env(**options) as env:
        yield env, run_episode(env, ROBOT, MonitoredExpert(env.simulation), seed)


@pytest.mark.parametrize("injected_fault", ["covered", "swapped", "moved", "missing"])
def test_injected_fault_stops_the_robot_within_half_a_second(injected_fault):
    with run_monitored_expert(100, injected_fault=injected_fault) as (env, result):
        assert env.smoother.fault.code == "scene_unfamiliar"
        assert 0.2 < len(result.log.stamps) / 100 - env.fault_injector.onset <= 0.5
        assert result.metrics["stopped_in_time"]


@pytest.mark.parametrize(
    ("injected_fault", "min_fraction", "max_fraction"),
    [("displaced", 0.001, 0.1), ("blurred", 0.01, 0.6), ("occluded", 0.1, 0.25), ("shadowed", 0.4, 0.5)],
)
def test_partial_fault_changes_its_fraction_of_a_view(injected_fault, min_fraction, max_fraction):
    task = HookTask()
    task.sample_initial_state(100)
    with closing(CameraRenderer(task.model)) as renderer:
        clean, altered = (
            np.array(list(renderer.render(task.initial_qpos, task.cameras, None, injector).values()), int)
            for injector in (None, FaultInjector(injected_fault, task, 100))
        )
    assert min_fraction < (np.abs(altered - clean).max(axis=3) > 10).mean(axis=(1, 2)).max() <= max_fraction


@pytest.mark.parametrize("is_randomized", [False, True])
def test_normal_episode_is_not_stopped(is_randomized):
    with run_monitored_expert(101, latency=0, has_clutter=is_randomized, has_random_lighting=is_randomized) as (
        env,
        result,
    ):
        assert not env.smoother.fault and result.is_success


def test_fixed_camera_is_familiar_despite_a_wrong_flow_model():
    detector = get_detector()
    random_flow = np.random.default_rng(0).normal(0, 0.3, detector.camera_motion.flow_weights.shape).astype(np.float32)
    detector = replace(detector, camera_motion=replace(detector.camera_motion, flow_weights=random_flow))
    with create_env(latency=0, uses_images=False) as env:
        for images, state in zip(*record_frames(env, 101, 50), strict=True):
            assert detector.compute_unfamiliarity(images, state)[0] < 1
