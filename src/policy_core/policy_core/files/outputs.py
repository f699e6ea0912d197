"""Atomic output: a file or directory appears complete, or not at all."""

import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from policy_core.errors import UnderstudyError

_RESUME_FILE = ".kept"


@contextmanager
def stage_output(
    output_path: Path,
    *,
    overwrite: bool = False,
    marker: str = "",
    inputs: Iterable[Path] = (),
    is_file: bool = False,
    job: str = "",
    managed_names: Collection[str] | None = None,
) -> Iterator[Path]:
    """Yield a path at which to create a directory or a file. It is renamed to `output_path` if the block succeeds.

    Args:
        overwrite: Replace an existing output.
        marker: The file that a directory must contain to be replaced.
        inputs: Paths that the replaced directory must not contain.
        job: If an interrupted run called `mark_resumable` with the same value, the path contains its output.
        managed_names: The entries that this type of output writes. Other entries of a replaced directory are preserved.
    """
    target = output_path.resolve()

    def check_target() -> None:
        if not target.exists() or (not is_file and target.is_dir() and not any(target.iterdir())):
            return
        if not overwrite:
            hint = ", or pass --overwrite" if marker or is_file else ""
            raise UnderstudyError(f"{output_path} exists. Choose another path{hint}")
        if is_file and not target.is_file():
            raise UnderstudyError(f"{output_path} is not a file. Choose another path")
        if not (target / marker).is_file():
            raise UnderstudyError(f"Cannot overwrite {output_path}: it has no {marker}. Choose another path")
        if any(source.resolve().is_relative_to(target) for source in inputs):
            raise UnderstudyError(f"Cannot overwrite {output_path}: it holds the input, which would be deleted")

    check_target()
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}.partial-"
    stale_directories = list(target.parent.glob(glob.escape(prefix) + "*"))
    staging_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=target.parent))
    staged_path = staging_directory / target.name
    backup_path = staging_directory / f"{target.name}.old"
    is_interrupted = False
    try:
        with _lock_directory(staging_directory):
            for stale_directory in stale_directories:
                # A running process holds its lock. One that was killed between the two renames has the old output.
                with suppress(OSError), _lock_directory(stale_directory):
                    resume_file = stale_directory / _RESUME_FILE
                    if job and resume_file.exists() and resume_file.read_text() == job:
                        (stale_directory / target.name).rename(staged_path)
                        mark_resumable(staged_path, job)
                    if not (stale_directory / backup_path.name).exists():
                        shutil.rmtree(stale_directory)
            yield staged_path
            check_target()
            if target.exists():
                if managed_names:
                    _link_unmanaged_entries(target, staged_path, managed_names)
                target.rename(backup_path)
            staged_path.rename(target)
    except (OSError, KeyboardInterrupt):
        is_interrupted = True
        raise
    finally:
        if backup_path.exists() and not target.exists():
            backup_path.rename(target)
        if not (is_interrupted and (staging_directory / _RESUME_FILE).exists()):
            shutil.rmtree(staging_directory)


def mark_resumable(staged_path: Path, job: str) -> None:
    """Preserve the path that `stage_output` yielded if the run is interrupted. An empty `job` clears the mark."""
    if job:
        (staged_path.parent / _RESUME_FILE).write_text(job)
    else:
        (staged_path.parent / _RESUME_FILE).unlink(missing_ok=True)


def link_tree(source: Path, target: Path) -> None:
    """Copy a directory as hard links. Its files may be replaced, but never modified in place."""
    shutil.copytree(source, target, symlinks=True, copy_function=link_file)


def link_file(source: str | Path, target: str | Path) -> None:
    """Hard-link `source`, or copy it where the file system has no links. Creates the parents of `target`."""
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # such as on exFAT
        shutil.copy2(source, target, follow_symlinks=False)


def _link_unmanaged_entries(source: Path, target: Path, managed_names: Collection[str]) -> None:
    for entry in source.iterdir():
        if entry.name not in managed_names and not (target / entry.name).exists():
            is_directory = entry.is_dir() and not entry.is_symlink()
            (link_tree if is_directory else link_file)(entry, target / entry.name)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Raises `OSError` if another process holds the lock."""
    with (directory / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def check_output_file(path: Path, description: str, suffix: str, overwrite: bool) -> None:
    """Refuse `path` before a long computation, whose result could not be written there."""
    if path.suffix != suffix:
        raise UnderstudyError(f"The {description}, {path}, must end in {suffix}")
    if path.exists() and not (overwrite and path.is_file()):
        raise UnderstudyError(f"{path} exists. Choose another path for the {description}")
