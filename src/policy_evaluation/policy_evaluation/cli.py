"""`understudy eval`."""

from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import (
    ComparedPoliciesOption,
    JsonFlag,
    OffsetsOption,
    OverwriteFlag,
    PrecisionOption,
    ReportOption,
)


def run_evaluation(
    policy: Annotated[Path, typer.Argument(help="A policy directory.")],
    dataset: Annotated[Path, typer.Argument(help="A dataset with episodes that the policy was not trained on.")],
    compared_policies: ComparedPoliciesOption = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="The steps of every chunk to score. By default, 8 for kNN, or else all.")
    ] = None,
    offsets: OffsetsOption = None,
    precision: PrecisionOption = "auto",
    report_path: ReportOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure a policy's error on held-out episodes, compare it with two baselines, and write a report."""
    from episode_io.offsets import convert_to_absolute_actions
    from episode_io.read import read_dataset
    from policy_evaluation.evaluate import evaluate_policies
    from policy_evaluation.report.report import ReportWriter

    writer = ReportWriter(report_path, overwrite)
    data = convert_to_absolute_actions(read_dataset(dataset), offsets)
    directories = [policy, *(compared_policies or [])]
    print_result(evaluate_policies(directories, data, precision == "auto", steps, writer), as_json)
