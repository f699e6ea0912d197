"""`understudy edit`."""

from pathlib import Path
from typing import Annotated

import typer

from episode_io.quality.problems import EPISODE_PROBLEMS
from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag

Texts = list[str] | None


def run_edit(
    datasets: Annotated[list[Path], typer.Argument(help="A dataset. Several are merged, and renumbered.")],
    output_directory: Annotated[Path, typer.Option("--out", help="The new dataset.")],
    drop: Annotated[Texts, typer.Option(help="Episodes to drop, such as 0,3,10-12.")] = None,
    keep: Annotated[Texts, typer.Option(help="Keep only these episodes. It splits a dataset.")] = None,
    drop_problem: Annotated[Texts, typer.Option(help=f"Drop episodes with: {', '.join(EPISODE_PROBLEMS)}.")] = None,
    trim_idle: Annotated[bool, typer.Option("--trim-idle", help="Remove every episode's idle start and end.")] = False,
    split: Annotated[Texts, typer.Option(help="EPISODE:FRAME starts a new episode at that frame.")] = None,
    drop_camera: Annotated[Texts, typer.Option(help="A camera, or <camera>_depth for its depth alone.")] = None,
    rename_camera: Annotated[Texts, typer.Option(help="OLD=NEW.")] = None,
    drop_feature: Annotated[Texts, typer.Option(help="Another feature, such as observation.effort.")] = None,
    task: Annotated[str | None, typer.Option(help="The task text of every episode.")] = None,
    next_state_action: Annotated[
        str | None, typer.Option(help="Joints whose action becomes their next state: all, or a,b,c.")
    ] = None,
    unwrap: Annotated[bool, typer.Option("--unwrap", help="Make angles that wrap by one turn continuous.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write an edited copy of a dataset, in the same format. Video is not encoded again."""
    from episode_io.editing.edit import EditOptions, edit_datasets

    options = EditOptions(
        keep=keep or (),
        drop=drop or (),
        drop_problems=drop_problem or (),
        trim_idle=trim_idle,
        drop_cameras=drop_camera or (),
        rename_cameras=rename_camera or (),
        drop_features=drop_feature or (),
        task=task,
        next_state_action=next_state_action,
        unwrap=unwrap,
        split=split or (),
    )
    print_result(edit_datasets(datasets, output_directory, options), as_json)
