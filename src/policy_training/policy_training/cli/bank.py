"""`understudy bank`."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag, OffsetsOption, OverwriteFlag, RobotOption

app = typer.Typer(help="Edit, import and export a kNN policy's bank, without training.", no_args_is_help=True)

PolicyArgument = Annotated[Path, typer.Argument(help="A knn_vinn policy directory.")]
OutputOption = Annotated[Path, typer.Option("--out", help="The directory to write.")]


@app.command("list")
def run_list(policy: PolicyArgument, as_json: JsonFlag = False) -> None:
    """List the bank's episodes, with the indices that `remove` takes."""
    from policy_training.knn.bank_edits import list_episodes

    print_result(list_episodes(policy), as_json)


@app.command("add")
def run_add(
    policy: PolicyArgument,
    dataset: Annotated[Path, typer.Argument(help="A dataset. Its episodes that are new to the policy are added.")],
    episode_indices: Annotated[
        list[int] | None, typer.Option("--episode", help="Add this episode, even if it was held out or removed.")
    ] = None,
    offsets: OffsetsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Add demonstrations. A running node reloads the policy when it is next disarmed."""
    from episode_io.offsets import convert_to_absolute_actions
    from episode_io.read import read_dataset
    from policy_training.knn.bank_edits import add_episodes

    data = convert_to_absolute_actions(read_dataset(dataset), offsets)
    print_result(add_episodes(policy, data, episode_indices), as_json)


@app.command("remove")
def run_remove(
    policy: PolicyArgument,
    episodes: Annotated[list[int], typer.Argument(help="Indices, as `list` shows them.")],
    as_json: JsonFlag = False,
) -> None:
    """Remove demonstrations."""
    from policy_training.knn.bank_edits import remove_episodes

    print_result(remove_episodes(policy, episodes), as_json)


@app.command("filter")
def run_filter(
    policy: PolicyArgument,
    output_directory: OutputOption,
    threshold: Annotated[float, typer.Option(min=0, help="A frame is idle if every joint changes by less.")] = 3e-3,
    keep_ends: Annotated[bool, typer.Option("--keep-ends", help="Keep both ends of every idle run.")] = False,
    arm_joints: Annotated[int, typer.Option(min=1, help="A frame is a glitch if its first N targets are all 0.")] = 6,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a copy without idle and glitch frames."""
    from policy_training.knn.bank_edits import filter_bank

    print_result(filter_bank(policy, output_directory, threshold, keep_ends, arm_joints, overwrite), as_json)


@app.command("set")
def run_set(
    policy: PolicyArgument,
    neighbor_count: Annotated[int | None, typer.Option("--neighbours", min=1, max=4096)] = None,
    loop_break: Annotated[bool | None, typer.Option(help="In a loop, advance along the best match.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Change the retrieval settings."""
    from policy_training.knn.bank_edits import change_settings

    print_result(change_settings(policy, neighbor_count=neighbor_count, loop_break=loop_break), as_json)


@app.command("import")
def run_import(
    bank: Annotated[Path, typer.Argument(help="A bank in the VPI .npz format.")],
    encoder: Annotated[str, typer.Option(help="The encoder that built it: hub name or directory.")],
    robot: RobotOption,
    output_directory: OutputOption,
    subfolder: Annotated[str, typer.Option(help="The encoder's subdirectory in --encoder.")] = "",
    dataset: Annotated[
        Path | None, typer.Option(help="The dataset that it was built from, to verify the encoder and calibrate.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Create a policy directory from an .npz bank."""
    from episode_io.read import read_dataset
    from policy_core.robot.loader import load_robot
    from policy_models.knn.npz import import_bank
    from policy_training.calibration import calibrate_with_dataset
    from policy_training.data.split import DatasetSplit

    robot_config = load_robot(robot)
    data = read_dataset(dataset) if dataset else None
    result = import_bank(
        bank,
        encoder,
        robot_config,
        output_directory,
        subfolder=subfolder,
        samples=DatasetSplit.from_dataset(data, 0, robot_config, uses_sensors=False).sample_images() if data else None,
        overwrite=overwrite,
        calibrate=functools.partial(calibrate_with_dataset, dataset=data) if data else None,
    )
    print_result(result, as_json)


@app.command("export")
def run_export(
    policy: PolicyArgument, output_directory: OutputOption, overwrite: OverwriteFlag = False, as_json: JsonFlag = False
) -> None:
    """Write a policy of the reference preset in the VPI format: bank.npz and encoder/."""
    from policy_models.knn.npz import export_bank

    print_result(export_bank(policy, output_directory, overwrite), as_json)
