"""The on-disk cache, for data that can be recomputed."""

import fcntl
import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from policy_core.files.outputs import stage_output

_CONCATENATION_LIFETIME_SECONDS = 3600


def get_cache_directory(category: str, *inputs: object) -> Path:
    """A path under `category` that changes with the `repr` of any of `inputs`. It is not created."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "understudy")
    return root / category / hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]


@contextmanager
def acquire_file_lock(directory: Path) -> Iterator[None]:
    """Block until no other process holds the lock of the cache entry `directory`, so that it is built once."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cache_array(directory: Path, shape: tuple[int, ...], dtype: str, rows: Iterable[np.ndarray]) -> np.ndarray:
    """A read-only memory map of `shape`. `rows` is consumed only if `directory` does not exist yet."""
    with acquire_file_lock(directory):
        if not directory.exists():
            with stage_output(directory) as staging_directory:
                staging_directory.mkdir()
                # A full disk fails a write with OSError, but kills a process that writes to a memory map.
                with (staging_directory / "rows.npy").open("wb") as file:
                    np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
                    file.writelines(row.astype(dtype).tobytes() for row in rows)
    return np.load(directory / "rows.npy", mmap_mode="r")


def hash_files(paths: Iterable[Path]) -> str:
    """The SHA-256 of the files' contents, in order. Policy directories store it."""
    combined_hash = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined_hash.update(hashlib.file_digest(file, "sha256").digest())
    return combined_hash.hexdigest()


def cache_concatenation(
    directories: Sequence[Path],
    row_counts: Sequence[int],
    row_shape: tuple[int, ...],
    dtype: str,
    compute_rows: Callable[[list[int]], Iterator[np.ndarray]],
) -> np.ndarray:
    """A memory map of (sum(row_counts), *row_shape), from parts that are cached separately in `directories`.

    `compute_rows` takes the indices of the parts that are not cached, and yields their rows in that order.
    """
    with acquire_file_lock(directories[0].parent / "parts"):
        indices = {directory: index for index, directory in enumerate(directories)}
        missing_indices = [index for directory, index in indices.items() if not directory.exists()]
        rows = compute_rows(missing_indices)
        for index in missing_indices:
            part_rows = itertools.islice(rows, row_counts[index])
            cache_array(directories[index], (row_counts[index], *row_shape), dtype, part_rows)
        next(rows, None)  # lets the generator close its progress bar and its threads
    parts = (np.load(directory / "rows.npy", mmap_mode="r") for directory in directories)
    if len(directories) == 1:
        return next(parts)
    output_directory = get_cache_directory("joined", directories)
    with acquire_file_lock(output_directory.parent / "pruning"):
        # A concatenation is quick to rebuild, and deleting one does not affect a process that has mapped it.
        for entry in output_directory.parent.glob("[0-9a-f]*/"):
            if entry != output_directory and time.time() - entry.stat().st_mtime > _CONCATENATION_LIFETIME_SECONDS:
                shutil.rmtree(entry)
        return cache_array(output_directory, (sum(row_counts), *row_shape), dtype, itertools.chain.from_iterable(parts))
