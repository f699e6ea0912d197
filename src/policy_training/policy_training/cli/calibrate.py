"""`understudy calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag, OffsetsOption


def run_calibration(
    policy: Annotated[Path, typer.Argument(help="A policy directory.")],
    dataset: Annotated[Path, typer.Argument(help="The dataset that it was trained on or built from.")],
    offsets: OffsetsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Test reduced precisions on this machine, and fit the detector of unfamiliar scenes. `train` does this too."""
    from episode_io.offsets import convert_to_absolute_actions
    from episode_io.read import read_dataset
    from policy_training.calibration import recalibrate_policy

    print_result(recalibrate_policy(policy, convert_to_absolute_actions(read_dataset(dataset), offsets)), as_json)
