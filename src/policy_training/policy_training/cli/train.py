"""`understudy train`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag, OffsetsOption, OverwriteFlag, PrecisionOption
from policy_core.errors import UnderstudyError
from policy_core.registry import Registry


def _validate_method_name(name: str) -> str:
    if not Registry.TRAINERS.has_extension(name):
        raise typer.BadParameter(f"'{name}' is not one of {', '.join(Registry.TRAINERS.list_names())}.")
    return name


def run_training(
    method_name: Annotated[
        str,
        typer.Argument(help="What to train. cvae_act is cvae_full.", metavar="KIND", callback=_validate_method_name),
    ],
    dataset: Annotated[Path, typer.Argument(help="A dataset.")],
    output_directory: Annotated[Path, typer.Option("--out", help="The directory to write.")],
    holdout: Annotated[
        int | None, typer.Option(min=0, help="Keep the last N episodes for eval. By default, an older tenth.")
    ] = None,
    preset: Annotated[Literal["small", "reference"], typer.Option(help="reference is the published method.")] = "small",
    robot: Annotated[str | None, typer.Option(help="The robot, for a dataset that has no robot file.")] = None,
    offsets: OffsetsOption = None,
    encoder: Annotated[str | None, typer.Option(help="Another backbone: hub name or directory.")] = None,
    subfolder: Annotated[str, typer.Option(help="The backbone's subdirectory in --encoder.")] = "",
    images: Annotated[bool, typer.Option(help="--no-images trains without the cameras.")] = True,
    sensors: Annotated[bool, typer.Option(help="--no-sensors trains without the robot file's sensors.")] = True,
    precision: PrecisionOption = "auto",
    neighbor_count: Annotated[
        int | None, typer.Option("--neighbours", min=1, max=4096, help="knn_vinn: tuned by default; 32 for reference.")
    ] = None,
    head: Annotated[
        Literal["l1", "diffusion", "flow"] | None,
        typer.Option(help="patch_policy: flow, or l1 with a pretrained encoder, by default."),
    ] = None,
    objective: Annotated[Literal["infonce", "byol"] | None, typer.Option(help="encoder: infonce by default.")] = None,
    plain: Annotated[bool, typer.Option("--plain", help="encoder: no background swap or border clutter.")] = False,
    steps: Annotated[int | None, typer.Option(min=1, help="Networks: overrides the preset's steps.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, max=1e5, help="Networks: instead of --steps.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, max=65536, help="Networks: summed over all processes.")] = None,
    learning_rate: Annotated[float | None, typer.Option(min=1e-8, max=1, help="Networks.")] = None,
    augment: Annotated[int | None, typer.Option(min=0, max=100, help="Networks: augmented copies to add.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Networks: 0 by default.")] = None,
    initial_policy: Annotated[
        Path | None, typer.Option("--from", help="Networks: continue this policy, on its dataset with corrections.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a policy: knn_vinn, patch_policy, cvae_act, or {cvae,det,vanilla_bc}_{rgb,visual,full}; or an encoder.

    A network's training resumes from its last checkpoint if you run the same command again.
    """
    from episode_io.offsets import convert_to_absolute_actions
    from episode_io.quality.wraps import find_wrap_periods
    from episode_io.read import read_dataset
    from policy_core.robot.loader import load_robot
    from policy_models.metadata import read_metadata
    from policy_training.data.split import DatasetSplit
    from policy_training.methods.interface import TrainingMethod, TrainingOptions

    method: TrainingMethod = Registry.TRAINERS.load_extension(method_name)
    flag_values = {
        "--steps": steps,
        "--minutes": minutes,
        "--batch": batch,
        "--learning-rate": learning_rate,
        "--seed": seed,
        "--neighbours": neighbor_count,
        "--head": head,
        "--augment": augment,
        "--objective": objective,
        "--plain": plain or None,
        "--from": initial_policy,
    }
    for flag, value in flag_values.items():
        if value is not None and flag not in method.flags:
            hint = ". `understudy bank add` adds corrections" if (method_name, flag) == ("knn_vinn", "--from") else ""
            raise UnderstudyError(f"{method_name} takes no {flag}{hint}")
    if initial_policy and (
        holdout is not None or preset != "small" or robot or encoder or head or not (images and sensors)
    ):
        raise UnderstudyError(
            "--from keeps the policy's --holdout, --preset, --robot, --encoder, --head, --no-images and --no-sensors"
        )
    if steps and minutes:
        raise UnderstudyError("Give --steps or --minutes, not both")
    data = convert_to_absolute_actions(read_dataset(dataset), offsets)
    if wrapped_joints := ", ".join(find_wrap_periods(data)):
        raise UnderstudyError(
            f"The state of {wrapped_joints} wraps by one turn, so a policy would average opposite angles. "
            "Train on the output of `understudy edit --unwrap`"
        )
    uses_sensors = sensors and method.output_type == "policy"
    if initial_policy:
        split = DatasetSplit.from_policy(read_metadata(initial_policy), data)
    else:
        split = DatasetSplit.from_dataset(data, holdout, load_robot(robot) if robot else None, images, uses_sensors)
    if not method.supports_sensors:
        split.require_no_sensors(method_name)
    options = TrainingOptions(
        name=method_name,
        preset=preset,
        encoder=encoder,
        subfolder=subfolder,
        reduced_precision=precision == "auto",
        overwrite=overwrite,
        steps=steps,
        minutes=minutes,
        batch_size=batch,
        learning_rate=learning_rate,
        seed=seed,
        neighbor_count=neighbor_count,
        head=head,
        augmentation_count=augment,
        objective=objective,
        is_plain=plain,
        initial_policy=initial_policy,
    )
    if method.uses_validation(options) and not initial_policy:
        split = split.split_validation()
    result = method.train(split, output_directory, options)
    if result is None:  # Under torchrun, only the main process has a result.
        return
    summary: dict[str, Any] = {
        method.output_type: str(output_directory),
        "episodes": len(split.training),
        "held_out": len(split.held_out),
        "held_out_episodes": [episode.index for episode in split.held_out],
    }
    if correction_count := sum(episode.is_correction for episode in split.training):
        summary["corrections"] = correction_count
    if split.validation:
        summary["validation_episodes"] = [episode.index for episode in split.validation]
    print_result(summary | result, as_json)
