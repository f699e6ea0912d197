"""Writes PNG files on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from policy_core.sensors.images import encode_png


@contextmanager
def open_png_writer() -> Iterator[Callable[[Path, np.ndarray], None]]:
    """Yields a function that writes one file. All are written when the block ends."""
    worker_count = min(len(os.sched_getaffinity(0)), 8)
    pending_writes = deque[Future[int]]()

    def write_png(path: Path, image: np.ndarray) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        pending_writes.append(pool.submit(lambda: path.write_bytes(encode_png(image))))
        if len(pending_writes) > 2 * worker_count:
            pending_writes.popleft().result()

    with ThreadPoolExecutor(worker_count) as pool:
        yield write_png
        for future in pending_writes:
            future.result()
