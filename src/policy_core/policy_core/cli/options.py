"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from policy_core.errors import UnderstudyError

_MAX_COMPARED_POLICIES = 5


def _validate_compared_policies(directories: list[Path] | None) -> list[Path] | None:
    if len(directories or ()) > _MAX_COMPARED_POLICIES:
        raise UnderstudyError(f"--beside takes at most {_MAX_COMPARED_POLICIES} policies")
    return directories


JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output of this command.")]
RobotOption = Annotated[str, typer.Option("--robot", help="A built-in robot's name, or a robot file.")]
PrecisionOption = Annotated[
    Literal["auto", "fp32"], typer.Option("--precision", help="auto is the fastest that agrees with fp32.")
]
OffsetsOption = Annotated[
    str | None,
    typer.Option("--offsets", help="Joints whose recorded actions are offsets from the state: all, none, or a,b,c."),
]
ReportOption = Annotated[Path | None, typer.Option("--report", help="The .html file. By default, in the cache.")]
ComparedPoliciesOption = Annotated[
    list[Path] | None,
    typer.Option("--beside", help="Another policy, to show side by side.", callback=_validate_compared_policies),
]
