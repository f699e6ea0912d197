"""`ros2 launch`: a thin call into the real `launch` package."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ros2cli.command import CommandExtension


def _split_arguments(arguments: list[str]) -> tuple[Path, list[str]]:
    """Splits `FILE ARGS...` or `PACKAGE FILE ARGS...` into a launch file and its arguments."""
    from ament_index_python import PackageNotFoundError, get_package_share_path

    if Path(arguments[0]).is_file():
        return Path(arguments[0]).absolute(), arguments[1:]
    if len(arguments) < 2:
        raise RuntimeError(f"'{arguments[0]}' is not a file: give a launch file, or a package and a launch file")
    try:
        paths = list(get_package_share_path(arguments[0]).rglob(arguments[1]))
    except (PackageNotFoundError, ValueError):
        raise RuntimeError(f"Package '{arguments[0]}' not paths") from None
    if len(paths) != 1:
        raise RuntimeError(f"Package '{arguments[0]}' has {len(paths)} files named '{arguments[1]}'")
    return paths[0], arguments[2:]


class LaunchCommand(CommandExtension):
    """Run a launch file."""

    def add_arguments(self, parser: ArgumentParser, cli_name: str) -> None:
        parser.add_argument("-n", "--noninteractive", action="store_true", default=not sys.stdin.isatty())
        parser.add_argument("-s", "--show-args", action="store_true", help="list the file's arguments")
        parser.add_argument("arguments", nargs="+", metavar="[PACKAGE] FILE [NAME:=VALUE]")

    def main(self, *, parser: ArgumentParser, args: Namespace) -> int:
        from launch import LaunchDescription, LaunchService
        from launch.actions import IncludeLaunchDescription
        from launch.launch_description_sources import AnyLaunchDescriptionSource

        path, launch_arguments = _split_arguments(args.arguments)
        pairs = [argument.partition(":=")[::2] for argument in launch_arguments]
        if not all(name and value for name, value in pairs):
            raise RuntimeError(f"Launch arguments have the form NAME:=VALUE, not {' '.join(launch_arguments)}")
        include = IncludeLaunchDescription(AnyLaunchDescriptionSource(str(path)), launch_arguments=pairs)
        description = LaunchDescription([include])
        if args.show_args:
            for argument in description.get_launch_arguments():
                print(f"{argument.name}: {argument.description}")
            return 0
        service = LaunchService(argv=launch_arguments, noninteractive=args.noninteractive)
        service.include_launch_description(description)
        return service.run()
