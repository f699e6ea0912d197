"""Reads several iterators at once, such as videos, and yields their items in order."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

BLOCK_SIZE = 256
"""Items that are read ahead from each iterator."""


def chain_prefetched[Item](iterators: Iterable[Iterator[Item]], thread_count: int) -> Iterator[Item]:
    """`itertools.chain.from_iterable`, with `thread_count` iterators read ahead. With 0, no thread is started."""
    if not thread_count:
        yield from itertools.chain.from_iterable(iterators)
        return
    with ThreadPoolExecutor(thread_count) as executor:

        def submit_read(iterator: Iterator[Item]) -> tuple[Iterator[Item], Future[list[Item]]]:
            return iterator, executor.submit(list, itertools.islice(iterator, BLOCK_SIZE))

        reads = map(submit_read, iterators)
        pending = deque(itertools.islice(reads, thread_count))
        while pending:
            iterator, future = pending.popleft()
            block = future.result()
            if len(block) == BLOCK_SIZE:
                pending.appendleft(submit_read(iterator))
            else:
                pending.extend(itertools.islice(reads, 1))
            yield from block
