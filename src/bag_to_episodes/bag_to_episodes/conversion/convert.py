"""Converts bags and datasets to a new dataset, or appends them to an existing one."""

import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bag_to_episodes.bags.bag_files import BagFiles, find_bags
from bag_to_episodes.conversion.conversion import Conversion, ConversionOptions, list_origins
from bag_to_episodes.conversion.sources import is_excluded
from episode_io.dataset import EFFORT, INTERVENTION, VELOCITY, Stream
from episode_io.formats.copying import find_unmanaged_files, list_files
from episode_io.formats.interface import detect_format, load_format
from episode_io.formats.lerobot.layout import PROVENANCE
from episode_io.read import is_dataset, read_dataset
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.files.cache import acquire_file_lock, get_cache_directory
from policy_core.files.outputs import mark_resumable, stage_output
from policy_core.robot.schema import RobotConfig

CHECKPOINT_INTERVAL = 20.0
"""Seconds of progress that an interrupted run may lose."""


def convert_sources(
    paths: list[Path], robot: RobotConfig | None, output_directory: Path, options: ConversionOptions | None = None
) -> dict[str, Any]:
    """Convert every valid source. The result lists the others under `problems`, with the reasons."""
    options = options or ConversionOptions()
    sources = _find_sources(paths, robot)
    _check_excluded_names(sources, robot, options)
    with acquire_file_lock(get_cache_directory("locks", output_directory.resolve())):
        existing_format = detect_format(output_directory)
        marker = _require_marker(output_directory, existing_format, options.overwrite) if existing_format else ""
        existing = read_dataset(output_directory) if marker and not options.overwrite else None
        if existing:
            if options.dataset_format not in (None, existing_format):
                raise UnderstudyError(
                    f"{output_directory} is in the {existing_format} format. Choose another path, or omit --format"
                )
            options = replace(options, dataset_format=existing_format)
        conversion = Conversion(existing, robot, options)
        signatures = [
            source.signature if isinstance(source, BagFiles) else _get_last_change(source) for source in sources
        ]
        job = repr((signatures, robot, options, existing and list_origins(existing)))
        overwrite = options.overwrite or bool(existing)
        with stage_output(
            output_directory, overwrite=overwrite, marker=marker or PROVENANCE, inputs=paths, job=job
        ) as staging_directory:
            with prefix_errors(f"{output_directory} cannot be added to"):
                conversion.open_output(staging_directory)
            checkpoint_time = time.monotonic()
            for source in track_progress(sources, len(sources), "Converting") if len(sources) > 1 else sources:
                conversion.add_source(source, shows_progress=len(sources) == 1)
                if (
                    conversion.writer
                    and conversion.episode_count
                    and time.monotonic() - checkpoint_time > CHECKPOINT_INTERVAL
                ):
                    mark_resumable(staging_directory, "")
                    conversion.writer.write_metadata()
                    mark_resumable(staging_directory, job)
                    checkpoint_time = time.monotonic()
            mark_resumable(staging_directory, "")
            result = conversion.finish_output(len(sources))
            if marker and options.overwrite:
                _check_replacement(output_directory, staging_directory, result)
            return {"dataset": str(output_directory), **result}


def _check_excluded_names(
    sources: list[BagFiles | Path], robot: RobotConfig | None, options: ConversionOptions
) -> None:
    if not options.leave_out:
        return
    names: list[Stream | str] = ["depth", VELOCITY, EFFORT]
    if robot:
        names += [Stream(name, is_depth) for name in robot.cameras for is_depth in (False, True)]
        names += [*(spec.key for spec in robot.get_schema().features), INTERVENTION]
    for path in (source for source in sources if isinstance(source, Path)):
        with suppress(UnderstudyError):  # the conversion reports it
            dataset = read_dataset(path, options.state, options.action)
            names += [*dataset.streams, *dataset.unsupported_features, *dataset.extra_feature_keys]
    for value in options.leave_out:
        if not any(is_excluded(name, [value]) for name in names):
            choices = ", ".join(dict.fromkeys(str(name).removeprefix("observation.") for name in names))
            raise UnderstudyError(f"--leave-out {value} names nothing in the sources. Choose from: {choices}")


def _count_masks(root: Path) -> int:
    return sum(bool(re.search(r"(^|/)mask[^/]*/", path)) for path in list_files(root))


def _check_replacement(old_root: Path, new_root: Path, result: dict[str, Any]) -> None:
    """Raise if replacing the dataset at `old_root` would lose data that the sources no longer give."""
    prefix = f"{old_root} was not replaced"
    if result["problems"]:
        raise UnderstudyError(f"{prefix}, since some sources could not be converted.\n" + "\n".join(result["problems"]))
    if (mask_count := _count_masks(old_root)) and not _count_masks(new_root):
        raise UnderstudyError(
            f"{prefix}, since the sources lack its {mask_count} masks. Move them, or choose another path"
        )
    try:
        old_origins = list_origins(read_dataset(old_root))
    except (UnderstudyError, OSError):
        return
    intact_sources = {origin.source for origin in old_origins if not origin.is_recovered}
    recovered_sources = {origin.source for origin in list_origins(read_dataset(new_root)) if origin.is_recovered}
    if damaged_sources := sorted(recovered_sources & intact_sources):
        raise UnderstudyError(f"{prefix}, since {', '.join(damaged_sources)} has been damaged since it was converted")


def _get_last_change(root: Path) -> tuple[Path, int]:
    return root.resolve(), max(path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file())


def _find_sources(paths: list[Path], robot: RobotConfig | None) -> list[BagFiles | Path]:
    datasets = list(dict.fromkeys(filter(is_dataset, paths)))
    bags = find_bags(*(path for path in paths if path not in datasets))
    bag_paths = [path.resolve() for bag in bags for path in (bag.path, *bag.files)]
    for path in paths:
        if not path.exists():
            raise UnderstudyError(f"{path} does not exist")
        if not (
            path in datasets
            or any(bag_path.is_relative_to(path.resolve()) for bag_path in bag_paths)
            or find_bags(path)
        ):
            raise UnderstudyError(f"{path} holds no bag (.mcap, .db3 or .bag), and is no LeRobot or IRIS dataset")
    if bags and not robot:
        raise UnderstudyError(f"Bags need --robot. `understudy inspect {bags[0].path} --suggest-robot` drafts its file")
    return [*datasets, *bags]


def _require_marker(root: Path, format_name: str, overwrite: bool) -> str:
    """The relative path of the file that shows that `convert` wrote the dataset at `root`."""
    if not (marker := load_format(format_name).find_marker(root)):
        raise UnderstudyError(
            f"{root} was not made by convert, so it is not modified. Give it as a source, with a new --out"
        )
    if overwrite and (paths := find_unmanaged_files(root, format_name)):
        suffix = f" and {len(paths) - 1} more files" if len(paths) > 1 else ""
        raise UnderstudyError(f"Replacing {root} would delete {paths[0]}{suffix}, which convert did not write")
    return marker
