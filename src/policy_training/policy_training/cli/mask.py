"""`understudy mask`."""

from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag, OverwriteFlag

app = typer.Typer(help="Create and view the foreground masks that `train encoder` uses.", no_args_is_help=True)

DatasetArgument = Annotated[Path, typer.Argument(help="A dataset.")]
CameraOption = Annotated[str | None, typer.Option(help="By default, the first.")]


@app.command("make")
def run_make(
    dataset: DatasetArgument,
    model: Annotated[
        str, typer.Option(help="A transformers segmentation model, such as RF-DETR: hub name or directory.")
    ],
    labels: Annotated[list[str], typer.Option("--label", help="A foreground class. Repeat it for several.")],
    camera: CameraOption = None,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="The minimum score of an instance.")] = 0.5,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing masks.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Segment every frame that has no mask yet, into a PNG in the dataset."""
    from episode_io.read import read_dataset
    from policy_training.data.masking import create_masks

    print_result(create_masks(read_dataset(dataset), camera, model, labels, threshold, overwrite), as_json)


@app.command("overlay")
def run_overlay(
    dataset: DatasetArgument,
    output_path: Annotated[Path, typer.Option("--out", help="The .mp4 file to write.")],
    episode: int = 0,
    camera: CameraOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a video of an episode with its mask tinted."""
    from episode_io.read import read_dataset
    from policy_training.data.masking import write_overlay

    print_result(write_overlay(read_dataset(dataset), camera, episode, output_path, overwrite), as_json)
