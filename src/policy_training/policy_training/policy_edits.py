"""Atomic creation and modification of a policy directory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from policy_core.files.cache import acquire_file_lock, get_cache_directory
from policy_core.files.outputs import link_tree, stage_output
from policy_models.metadata import METADATA_FILE, POLICY_ENTRIES, read_metadata


@contextmanager
def create_policy_directory(output_directory: Path, dataset_directory: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty staging directory, which becomes `output_directory` if the block succeeds."""
    with _stage_policy(output_directory, [dataset_directory], overwrite) as staging_directory:
        staging_directory.mkdir()
        yield staging_directory


@contextmanager
def edit_policy(directory: Path, output_directory: Path | None = None, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hard-linked copy of `directory`, which replaces `output_directory`, or else `directory`, on success."""
    read_metadata(directory)
    inputs = [directory] if output_directory else []
    with (
        acquire_file_lock(get_cache_directory("locks", directory.resolve())),
        _stage_policy(output_directory or directory, inputs, overwrite) as staging_directory,
    ):
        link_tree(directory, staging_directory)
        yield staging_directory


def _stage_policy(directory: Path, inputs: list[Path], overwrite: bool) -> AbstractContextManager[Path]:
    return stage_output(
        directory, overwrite=overwrite, marker=METADATA_FILE, inputs=inputs, managed_names=POLICY_ENTRIES
    )
