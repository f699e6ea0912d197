"""Runs episodes in parallel, with one process per core."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

_MAX_WORKERS = 8


@contextmanager
def map_seeds[Result](run_seed: Callable[[int], Result], seeds: range) -> Iterator[Iterator[Result]]:
    """The results, in the order of `seeds`. `run_seed` must be picklable. On exit, pending seeds are cancelled."""
    cores = sorted(os.sched_getaffinity(0))
    worker_count = min(len(cores), len(seeds), _MAX_WORKERS)
    context = multiprocessing.get_context("spawn")
    core_queue = context.SimpleQueue()
    for index in range(worker_count):
        core_queue.put(cores[index::worker_count])
    pool = ProcessPoolExecutor(worker_count, context, _pin_worker, (core_queue,))
    try:
        yield pool.map(run_seed, seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def _pin_worker(core_queue: Any) -> None:
    """The inference backends start one thread for every core that the process may use."""
    os.sched_setaffinity(0, core_queue.get())
