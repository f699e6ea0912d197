"""`understudy trials`."""

from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag
from policy_core.errors import UnderstudyError


def report_trials(
    log: Annotated[Path, typer.Argument(help="A .jsonl log of trials, or the directory that has trials.jsonl.")],
    as_json: JsonFlag = False,
) -> None:
    """Compare the success rates in a log of trials, and write a report beside it that plays the failures."""
    from policy_core.trial_log import LOG_FILE
    from policy_evaluation.trials.report import write_trial_report

    path = log / LOG_FILE if log.is_dir() else log
    if path.suffix != ".jsonl":
        raise UnderstudyError(f"The log, {path}, must end in .jsonl")
    print_result(write_trial_report(path), as_json)
