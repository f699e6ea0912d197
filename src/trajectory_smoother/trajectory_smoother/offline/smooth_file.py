"""Converts a file of targets into a file of the smoother's commands."""

import csv
import itertools
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from policy_core.chunk import Chunk
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output
from policy_core.files.tables import TIME_COLUMN
from policy_core.robot.checks import check_position_limits
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import SECOND
from policy_core.status import format_conditions
from trajectory_smoother.control.planner import PlanningError
from trajectory_smoother.offline.audit import compute_limit_fractions
from trajectory_smoother.offline.stream import generate_chunks, stream_commands
from trajectory_smoother.offline.target_file import read_targets

_MAX_REST_VELOCITY = 1e-6
"""Radians per second."""


def smooth_file(input_path: Path, robot: RobotConfig, output_path: Path, steps: int, overwrite: bool) -> dict[str, Any]:
    """Returns the command's JSON result. Only the groups that `input_path` has are smoothed."""
    table = read_targets(input_path, robot)
    groups = {name: group for name, group in robot.groups.items() if group.joints.keys() <= table.columns.keys()}
    robot = RobotConfig.model_validate(robot.model_dump() | {"groups": groups})
    positions = np.column_stack([table.columns[name] for name in robot.joint_names])
    targets = Chunk(0, table.times, positions).scale_speed(robot.smoother.speed)
    if conditions := check_position_limits(robot, positions[0]):
        reason = format_conditions(conditions)
        raise UnderstudyError(f"In the first row of {input_path}, {reason}. Targets must be in radians")
    with stage_output(output_path, overwrite=overwrite, inputs=[input_path], is_file=True) as staged_path:
        rows = _track_targets(robot, targets, steps)
        with staged_path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow([TIME_COLUMN, *robot.joint_names])
            writer.writerows([f"{table.start + Decimal(stamp) / SECOND:f}", *row.tolist()] for stamp, row in rows)
    times = np.array([stamp for stamp, _ in rows]) / SECOND
    commands = np.array([row for _, row in rows])
    errors = np.abs(commands - targets.sample_at(0, times))
    warnings = [f"ignored the column {name}" for name in table.ignored_columns]
    group_metrics = {}
    for name, group in robot.groups.items():
        group_errors = errors[:, robot.columns[name]]
        group_metrics[name] = {
            "rms_error": float(np.sqrt(np.square(group_errors).mean())),
            "max_error": float(group_errors.max()),
            "share_of_limits": compute_limit_fractions(group, times, commands[:, robot.columns[name]]),
        }
        if (jump_times := times[(group_errors > group.get_tolerances("max_jump")).any(axis=1)]).size:
            warnings.append(f"live, group {name} would stop at {jump_times[0]:.2f} s: its target is beyond max_jump")
    return {"out": str(output_path), "rows": len(rows), "groups": group_metrics, "notes": warnings}


def _track_targets(robot: RobotConfig, targets: Chunk, steps: int) -> list[tuple[int, np.ndarray]]:
    """Every period's stamp and commanded positions, until the robot rests after the last target."""
    rate = robot.smoother.rate
    start_positions = np.clip(targets.positions[0], *robot.position_limits.T)
    commands = stream_commands(robot, start_positions, generate_chunks(targets, robot.fps, steps))
    row_count = int(targets.times[-1] * rate) + 3
    try:
        rows = list(track_progress(itertools.islice(commands, row_count), row_count, "Smoothing"))
        while np.ptp([positions for _, positions in rows[-3:]], axis=0).max() * rate > _MAX_REST_VELOCITY:
            rows.append(next(commands))
    except PlanningError as error:
        raise UnderstudyError(str(error)) from None
    return rows
