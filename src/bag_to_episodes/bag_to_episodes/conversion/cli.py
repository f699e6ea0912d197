"""`understudy convert`."""

from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import log_info, print_result
from policy_core.cli.options import JsonFlag


def run_convert(
    sources: Annotated[list[Path], typer.Argument(help="Bags, directories of bags, or datasets.")],
    output_directory: Annotated[Path, typer.Option("--out", help="The dataset to write, or to append to.")],
    robot: Annotated[str | None, typer.Option(help="A built-in robot's name, or a robot file. Bags need it.")] = None,
    dataset_format: Annotated[
        str | None, typer.Option("--format", help="lerobot (the default), iris, or an installed format.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="What the demonstrations show.")] = None,
    excluded_names: Annotated[
        list[str] | None, typer.Option("--leave-out", help="depth, velocity, effort, a camera or a feature.")
    ] = None,
    state: Annotated[str | None, typer.Option(help="A LeRobot source's features that are the state: a,b.")] = None,
    action: Annotated[str | None, typer.Option(help="Those that are the action.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the dataset, instead of appending.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Convert bags or datasets to a LeRobot v3 or IRIS dataset.

    If the dataset exists, new episodes are appended. If some sources cannot be converted, it contains the others and
    the exit status is 3.
    """
    from bag_to_episodes.conversion.conversion import ConversionOptions
    from bag_to_episodes.conversion.convert import convert_sources
    from policy_core.robot.loader import load_robot

    options = ConversionOptions(dataset_format, task, excluded_names or (), state, action, overwrite)
    result = convert_sources(sources, load_robot(robot) if robot else None, output_directory, options)
    print_result(result, as_json)
    if result["problems"]:
        log_info(f"Error: {len(result['problems'])} sources could not be converted. {output_directory} holds the rest.")
        raise typer.Exit(3)
