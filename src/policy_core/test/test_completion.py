"""When a sequence of progress estimates means that the task is done."""

import numpy as np
import pytest

from policy_core.chunk import Chunk, Progress
from policy_core.control.completion import CompletionMonitor

TIMES = np.arange(300) / 10


def find_done_time(remaining_times):
    monitor = CompletionMonitor()
    for index, remaining_time in enumerate(remaining_times):
        monitor.update_state(Chunk(index * 10**8, np.zeros(1), np.zeros((1, 1)), progress=Progress(0, remaining_time)))
        if monitor.is_done:
            return TIMES[index]
    return None


@pytest.mark.parametrize("speed", [1, 0.5, 0.3])
def test_done_follows_the_end_within_a_second_at_any_speed(speed):
    assert 0 <= find_done_time((4 - speed * TIMES).clip(min=0)) - 4 / speed <= 1


def test_stall_before_the_final_phase_or_brief_estimates_are_never_done():
    assert find_done_time((4 - TIMES).clip(min=1.5)) is None
    assert find_done_time(np.where(TIMES % 2 < 1, 0.0, 2.0)) is None
