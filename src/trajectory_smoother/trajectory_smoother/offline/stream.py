"""Streams recorded targets through the live tracker, as a policy that predicted them exactly would."""

import itertools
from collections.abc import Iterator

import numpy as np

from policy_core.chunk import Chunk
from policy_core.control.scheduling import LatencyQueue
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import SECOND, to_nanoseconds
from trajectory_smoother.control.tracker import Tracker


def generate_chunks(targets: Chunk, fps: int, steps: int) -> Iterator[Chunk]:
    """Yield one chunk of `steps` steps per frame, indefinitely. After the last target, they repeat it."""
    times = np.arange(steps) / fps
    for frame_index in itertools.count():
        stamp = targets.stamp + frame_index * SECOND // fps
        yield Chunk(stamp, times, targets.sample_at(stamp, times))


def stream_commands(
    robot: RobotConfig, start_positions: np.ndarray, chunks: Iterator[Chunk], latency: float = 0.0
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield every period's stamp and (joints,) commanded positions, indefinitely, from the first chunk's stamp.

    A chunk reaches the tracker `latency` seconds after its stamp.
    """
    next_chunk = next(chunks)
    start = next_chunk.stamp
    tracker = Tracker(robot, start_positions, start)
    queue = LatencyQueue(latency)
    for tick in itertools.count():
        now = start + to_nanoseconds(tick / robot.smoother.rate)
        while next_chunk.stamp <= now:
            queue.add_chunk(next_chunk)
            next_chunk = next(chunks)
        for chunk in queue.pop_arrived_chunks(now):
            tracker.ensemble.add_chunk(chunk)
        tracker.replan_groups(now)
        yield now, tracker.get_positions(now)
