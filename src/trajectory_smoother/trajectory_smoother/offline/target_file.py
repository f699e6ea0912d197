"""A CSV file of targets: `timestamp` in seconds, and one column per joint."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from policy_core.files.tables import TIME_COLUMN, CsvTable
from policy_core.robot.schema import RobotConfig


@dataclass(frozen=True)
class TargetFile:
    start: Decimal
    """The first row's timestamp."""
    times: np.ndarray
    """(rows,) seconds after `start`."""
    columns: dict[str, np.ndarray]
    """By joint name, (rows,) positions. A group has either all its joints here, or none."""
    ignored_columns: list[str]


def read_targets(path: Path, robot: RobotConfig) -> TargetFile:
    table = CsvTable(path)
    joint_names = [
        name
        for group in robot.groups.values()
        if any(table.find_column(name) is not None for name in group.joints)
        for name in group.joints
    ] or robot.joint_names
    table.require_columns([TIME_COLUMN, *joint_names])
    used_indices = {table.find_column(name) for name in (TIME_COLUMN, *joint_names)}
    ignored_columns = [name for index, name in enumerate(table.header) if name and index not in used_indices]
    return TargetFile(*table.read_times(), {name: table.read_numbers(name) for name in joint_names}, ignored_columns)
