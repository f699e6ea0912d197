"""The launch description for recording demonstrations."""

import time
from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import ExecuteProcess, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited

from policies.bringup.options import LaunchOptions, declare_graph_arguments, declare_optional, enter_udp_environment
from policies.bringup.settings import create_record_command
from policy_core.errors import UnderstudyError


def create_launch_description() -> LaunchDescription:
    """`ros2 bag record` on the robot's topics, and the keys that mark episodes. Nothing here moves the robot."""
    return LaunchDescription([
        *declare_graph_arguments(None, "Record a graph that was launched with sim:=true"),
        declare_optional("out", "The bag's directory. By default, a new one in bags/"),
        OpaqueFunction(function=_create_actions),
    ])  # fmt: skip


def _end_recording(event: ProcessExited, context: LaunchContext) -> Action:
    # Only an exception makes `ros2 launch` itself exit with an error.
    if event.returncode and not context.is_shutdown:
        raise UnderstudyError(f"The recording failed: see the error from {event.process_name} above")
    return Shutdown()


def _create_actions(context: LaunchContext) -> list[Action]:
    options = LaunchOptions(context)
    actions = create_recording_actions(options, options.arguments["out"])
    if options.settings.has_camera_device and not options.settings.driver_namespace:
        actions.append(options.create_node("camera_ingest", "camera_ingest"))
    return actions


def create_recording_actions(options: LaunchOptions, directory: str) -> list[Action]:
    """The recorder and the keys. The launch ends when either does. An empty `directory` is a new one in bags/."""
    settings = options.settings
    default_directory = f"bags/{settings.robot_name}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
    bag_directory = Path(directory or default_directory).expanduser().absolute()
    if bag_directory.exists():
        raise UnderstudyError(f"{bag_directory} exists. Choose another directory for the bag")
    bag_directory.parent.mkdir(parents=True, exist_ok=True)
    recorder = ExecuteProcess(
        cmd=create_record_command(bag_directory, settings.recorded_topics),
        name="recorder",
        # SIGHUP would end the recorder without closing the bag. It ends `ros2 launch`, and SIGTERM follows.
        prefix=f"env --ignore-signal=HUP {options.get_prefix('ros2')}",
        additional_env=enter_udp_environment(),
        output="screen",
        on_exit=_end_recording,
        sigterm_timeout="60",  # closing a large bag is slow
    )
    return [recorder, options.create_node("policies", "episode_keys", on_exit=_end_recording)]
