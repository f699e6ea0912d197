"""Finds bags, and the files of every bag."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from bag_to_episodes.bags.mcap_storage import McapStorage
from bag_to_episodes.bags.ros1_storage import Ros1Storage
from bag_to_episodes.bags.sqlite_storage import SqliteStorage
from bag_to_episodes.bags.storage import Storage
from policy_core.errors import UnderstudyError
from policy_core.files.paths import list_children
from policy_core.stamps import SECOND

_STORAGE_CLASSES: dict[str, type[Storage]] = {".mcap": McapStorage, ".db3": SqliteStorage, ".bag": Ros1Storage}
_METADATA = "metadata.yaml"


def get_base_name(path: Path) -> Path:
    """The file name without the suffix of a compressed file, or of one that ROS 1 never closed."""
    return Path(path.name.removesuffix(".zstd").removesuffix(".active"))


def open_storage(path: Path) -> Storage:
    return _STORAGE_CLASSES[get_base_name(path).suffix.lower()](path)


def _is_storage(path: Path) -> bool:
    return get_base_name(path).suffix.lower() in _STORAGE_CLASSES and path.is_file()


@dataclass(frozen=True)
class BagFiles:
    path: Path
    """The directory, or the first file."""
    files: tuple[Path, ...]
    missing: tuple[str, ...] = ()
    """Files that its metadata lists, and that do not exist."""
    unlisted: tuple[str, ...] = ()
    """Storage files in its directory that its metadata does not list. They are not read."""

    @property
    def warnings(self) -> list[str]:
        return [f"ignored {name}, which {_METADATA} does not list. To read it, give its path" for name in self.unlisted]

    @property
    def signature(self) -> str:
        """Changes when the bag does, without a read. Datasets store it."""
        file_stats = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in self.files]
        return hashlib.sha256(repr(file_stats).encode()).hexdigest()[:16]


def find_bags(*sources: Path) -> list[BagFiles]:
    """In and below `sources`. Numbered files that continue one another are one bag."""
    bags: list[BagFiles] = []
    for bag in {bag.path.resolve(): bag for source in sources for bag in _search_path(source)}.values():
        if bags and bags[-1].path.is_file() and bag.path.is_file() and _is_next_split(bags[-1].files[-1], bag.path):
            bags[-1] = BagFiles(bags[-1].path, (*bags[-1].files, bag.path))
        else:
            bags.append(bag)
    return bags


def _search_path(path: Path) -> Iterator[BagFiles]:
    if not path.is_dir():
        if _is_storage(path):
            yield BagFiles(path, (path,))
        return
    children = list_children(path)
    files = list(filter(_is_storage, children))
    listed_names = _read_listed_names(path / _METADATA)
    # A ROS 2 recording that was interrupted has no metadata, but its files are named after its directory.
    pattern = rf"{re.escape(path.resolve().name)}_\d+\.(mcap|db3)"
    is_bag = (path / _METADATA).is_file() or all(re.fullmatch(pattern, get_base_name(file).name) for file in files)
    if is_bag and (files or listed_names):
        yield _select_files(path, files, listed_names)
        children = [child for child in children if child.is_dir() and child.name != "masks"]
    for child in children:
        yield from _search_path(child)


def _select_files(directory: Path, files: list[Path], listed_names: list[str]) -> BagFiles:
    # Playing a compressed bag leaves a decompressed copy of every file, possibly a partial one.
    preferred_files = {get_base_name(file): file for file in reversed(files)}
    preferred_files |= {get_base_name(file): file for file in files if file.name in listed_names}
    missing = tuple(name for name in listed_names if get_base_name(Path(name)) not in preferred_files)
    files = [file for file in files if file in preferred_files.values()]
    # Metadata that was written before the recording ended lacks its later splits.
    stems = {_get_stem(Path(name)) for name in listed_names} if len(missing) < len(listed_names) else None
    unlisted = [file for file in files if stems and _get_stem(file) not in stems]
    splits = tuple(file for file in files if file not in unlisted)
    return BagFiles(directory, splits, missing, tuple(file.name for file in unlisted))


def _get_stem(file: Path) -> str:
    """The name that is common to the splits of a recording."""
    return re.sub(r"_\d+(?=\.\w+$)", "_", get_base_name(file).name)


def _read_listed_names(metadata_path: Path) -> list[str]:
    """Everything else is read from the storage files, so invalid metadata is ignored."""
    with suppress(OSError, YAMLError, KeyError, TypeError):
        names: Iterable[str] = YAML(typ="safe").load(metadata_path)["rosbag2_bagfile_information"][
            "relative_file_paths"
        ]
        return [Path(name).name for name in names]
    return []


def _is_next_split(previous_path: Path, path: Path) -> bool:
    previous_match, match = (re.search(r"_(\d+)$", get_base_name(file).stem) for file in (previous_path, path))
    if not (
        previous_match and match and int(match[1]) == int(previous_match[1]) + 1 and previous_path.parent == path.parent
    ):
        return False
    with suppress(UnderstudyError, OSError):
        previous_start, previous_end = open_storage(previous_path).time_range
        start = open_storage(path).time_range[0]
        return previous_start < start and -SECOND // 10 < start - previous_end < SECOND // 2
    return False
