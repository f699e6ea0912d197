"""`understudy inspect`. The package that reads a type of path describes it, through `understudy.inspectors`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag
from policy_core.errors import UnderstudyError
from policy_core.registry import Registry

_INSPECTOR_ORDER = "policy", "dataset", "bag"
"""Bags come last, since a directory of bags may contain anything else too."""


def inspect_path(
    path: Annotated[Path, typer.Argument(help="A bag, a directory of bags, a dataset or a policy directory.")],
    robot: Annotated[str | None, typer.Option(help="Also check it against this robot.")] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", help="A new directory for the preview images. By default, the cache.")
    ] = None,
    suggest_robot: Annotated[bool, typer.Option("--suggest-robot", help="Print a robot file for a bag.")] = False,
    excluded_topics: Annotated[
        list[str] | None, typer.Option("--leave-out", help="With --suggest-robot: a topic to ignore.")
    ] = None,
    state_unit: Annotated[
        Literal["rad", "deg"] | None, typer.Option(help="With --suggest-robot: the unit of the arm's joint states.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what a bag, dataset or policy contains, and what is wrong with it."""
    from policy_core.cli.inspection import InspectionRequest
    from policy_core.robot.loader import load_robot

    if not path.exists():
        raise UnderstudyError(f"{path} does not exist")
    if suggest_robot:
        if robot or output_directory or as_json:
            raise UnderstudyError(
                "--suggest-robot takes no --robot, --out or --json. Save its output with: > my_arm.yaml"
            )
        print(Registry.DRAFTERS.load_extension("bag")(path, excluded_topics or (), state_unit), end="")
        return
    if excluded_topics or state_unit:
        raise UnderstudyError("--leave-out and --state-unit need --suggest-robot")
    if (
        output_directory
        and output_directory.exists()
        and (output_directory.is_file() or any(output_directory.iterdir()))
    ):
        raise UnderstudyError(f"{output_directory} exists. Choose another path")
    request = InspectionRequest(path, load_robot(robot) if robot else None, output_directory)
    for name in filter(Registry.INSPECTORS.has_extension, _INSPECTOR_ORDER):
        if description := Registry.INSPECTORS.load_extension(name)(request):
            print_result({"kind": name, **(description if as_json else _merge_fixes(description))}, as_json)
            return
    raise UnderstudyError(f"{path} is no bag (.mcap, .db3 or .bag), dataset or policy directory")


def _merge_fixes(description: dict[str, Any]) -> dict[str, Any]:
    """Move every entry of `fixes` below the entry of `problems` with the same index."""
    merged = {key: _merge_fixes(value) if isinstance(value, dict) else value for key, value in description.items()}
    if isinstance(merged.get("fixes"), list):
        pairs = zip(merged["problems"], merged.pop("fixes"), strict=True)
        merged["problems"] = [f"{message}\n      fix: {fix}" for message, fix in pairs]
    return merged
