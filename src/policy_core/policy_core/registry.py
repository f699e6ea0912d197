"""Looks up extensions by entry point. docs/extending.md describes each group."""

import functools
from enum import StrEnum
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any

from policy_core.errors import UnderstudyError


class Registry(StrEnum):
    """An entry point group. Only the entry point that is requested is imported."""

    SENSORS = "understudy.sensors"
    COMMANDS = "understudy.commands"
    FAMILIES = "understudy.families"
    TRAINERS = "understudy.trainers"
    FORMATS = "understudy.formats"
    TASKS = "understudy.tasks"
    SOURCES = "understudy.sources"
    CLI = "understudy.cli"
    INSPECTORS = "understudy.inspectors"
    DRAFTERS = "understudy.drafters"

    def list_names(self) -> list[str]:
        """The installed entry points' names, sorted."""
        return sorted(_index_group(self))

    def has_extension(self, name: str) -> bool:
        return name in _index_group(self)

    def load_extension(self, name: str) -> Any:
        """Import and return the object that the entry point `name` refers to."""
        candidates = _index_group(self).get(name)
        if not candidates:
            raise UnderstudyError(
                f"'{name}' is not installed in {self}. Expected one of: {', '.join(self.list_names())}"
            )
        if len(candidates) > 1:
            raise UnderstudyError(f"'{name}' is installed more than once in {self}: {', '.join(sorted(candidates))}")
        (entry_point,) = candidates.values()
        try:
            return _load_entry_point(entry_point)
        except (ImportError, AttributeError) as error:
            raise UnderstudyError(f"Cannot load '{name}' of {self} from {entry_point.value}: {error}") from error


def clear_registry_cache() -> None:
    """Make the next lookup scan `sys.path` again."""
    _scan_entry_points.cache_clear()
    _index_group.cache_clear()


@functools.cache
def _scan_entry_points() -> EntryPoints:
    return entry_points()


@functools.cache
def _index_group(group: str) -> dict[str, dict[str, EntryPoint]]:
    """By name, then by target: the workspace and the ROS-free distribution may both declare the same one."""
    index: dict[str, dict[str, EntryPoint]] = {}
    for entry_point in _scan_entry_points().select(group=group):
        index.setdefault(entry_point.name, {})[entry_point.value] = entry_point
    return index


@functools.cache
def _load_entry_point(entry_point: EntryPoint) -> Any:
    return entry_point.load()
