"""`understudy smooth`."""

from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag, OverwriteFlag, RobotOption


def smooth_targets(
    targets: Annotated[Path, typer.Argument(help="CSV: timestamp in seconds, and one column per joint.")],
    robot: RobotOption,
    output_path: Annotated[Path, typer.Option("--out", help="The CSV file to write, with one row per period.")],
    steps: Annotated[int, typer.Option(min=2, max=1000, help="Steps per chunk, which set the lookahead.")] = 24,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Stream targets through the live smoother's code, and write its commands."""
    from policy_core.robot.loader import load_robot
    from trajectory_smoother.offline.smooth_file import smooth_file

    print_result(smooth_file(targets, load_robot(robot), output_path, steps, overwrite), as_json)
