import math

import numpy as np
import pytest

from fixtures import SECOND, T0, get_codes
from policy_core.chunk import Chunk
from policy_core.control.ensemble import TemporalEnsemble
from policy_core.control.scheduling import InferenceRateLimiter, LatencyQueue
from policy_core.control.unfamiliarity import UnfamiliarityMonitor
from policy_core.control.windows import compute_window_indices


def create_constant_chunk(step, value):
    return Chunk(T0 + step * SECOND // 30, np.arange(4) / 30, np.full((4, 1), float(value)))


@pytest.mark.parametrize("decay", [0.1, -0.01])
def test_ensemble_of_three_chunks_is_their_weighted_mean(decay):
    ensemble = TemporalEnsemble(30, decay)
    for step, value in enumerate([1, 2, 4]):
        ensemble.add_chunk(create_constant_chunk(step, value))
    weight = math.exp(-decay)
    mean_of_three = (4 + 2 * weight + weight**2) / (1 + weight + weight**2)
    mean_of_two = (4 + 2 * weight) / (1 + weight)
    assert ensemble.plan.positions[:, 0] == pytest.approx([mean_of_three, mean_of_three, mean_of_two, 4], abs=1e-4)


def test_ensemble_without_decay_follows_the_newest_chunk():
    ensemble = TemporalEnsemble(30, None)
    ensemble.add_chunk(create_constant_chunk(0, 1))
    ensemble.add_chunk(create_constant_chunk(1, 5))
    assert (ensemble.plan.positions == 5).all()


def test_ensemble_ignores_an_out_of_order_chunk():
    ensemble = TemporalEnsemble(30, 0.1)
    ensemble.add_chunk(create_constant_chunk(2, 1))
    assert not ensemble.add_chunk(create_constant_chunk(1, 5))
    assert (ensemble.plan.positions == 1).all()


def test_unfamiliarity_monitor_reports_only_a_sustained_excess_in_one_camera():
    monitor = UnfamiliarityMonitor()
    codes = []
    for step, (front, wrist) in enumerate([(9, 0), (9, 0), (0, 9), (9, 9), (0, 9), (0, 1.5)]):
        monitor.update_state(Chunk(step * 10**8, np.zeros(1), np.zeros((1, 1)), {"front": front, "wrist": wrist}), 2)
        codes.append(get_codes(monitor.conditions))
    assert codes == [[], [], [], [], [("scene_unfamiliar", "wrist")], []]


@pytest.mark.parametrize(("max_rate", "expected_frames"), [(10, [0, 3, 6]), (1000, list(range(7)))])
def test_rate_limiter_selects_frames_despite_jitter_and_never_one_twice(max_rate, expected_frames):
    limiter = InferenceRateLimiter()
    selected_frames = []
    for frame in np.repeat(range(7), 2).tolist():
        stamp = T0 + frame * SECOND // 30 - frame % 2 * 10**6
        if limiter.is_due(stamp):
            limiter.record_inference(stamp, max_rate, 30)
            selected_frames.append(frame)
    assert selected_frames == expected_frames


def test_latency_queue_releases_a_chunk_once_after_its_latency():
    queue = LatencyQueue(0.1)
    queue.add_chunk(create_constant_chunk(0, 1))
    arrival = T0 + SECOND // 10
    assert [len(list(queue.pop_arrived_chunks(now))) for now in (arrival - 1, arrival, arrival)] == [0, 1, 0]


def test_action_window_repeats_the_last_frame_of_its_episode():
    indices, is_valid = compute_window_indices(np.array([0, 3, 5]), np.array([4, 4, 9]), 3)
    assert indices.tolist() == [[0, 1, 2], [3, 4, 4], [5, 6, 7]]
    assert is_valid.tolist() == [[True] * 3, [True, True, False], [True] * 3]
