"""The `understudy` executable. Packages add commands through the entry point group `understudy.cli`.

A command imports large libraries inside its function, so that `--help` is fast.
"""

import signal
import sys
from collections.abc import Callable

import typer

from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.registry import Registry


def main() -> None:
    run_command(lambda: create_app()(prog_name="understudy"))


def create_app() -> typer.Typer:
    app = typer.Typer(
        help="From recorded demonstrations to a running robot policy.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in Registry.CLI.list_names():
        command = Registry.CLI.load_extension(name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def run_script(function: Callable[..., None]) -> None:
    """Run a program with a single command, whose options are the parameters of `function`."""
    run_command(lambda: typer.run(function))


def run_command(command: Callable[[], object]) -> None:
    """Call `command`. An error that the user can fix is printed without a traceback, with exit status 1."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial output is removed
    try:
        command()
    except (UnderstudyError, OSError) as error:
        log_info(f"Error: {error}")
        sys.exit(1)
