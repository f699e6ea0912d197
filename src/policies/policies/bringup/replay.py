"""The launch description that scores a bag through the deployed nodes, all under /replay."""

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited

from policies.bringup.options import LaunchOptions, declare_flag, declare_optional, declare_robot_arguments
from policies.bringup.robot import create_policy_nodes, create_robot_nodes, create_rviz_nodes, declare_policy_arguments
from policy_core.errors import UnderstudyError


def create_launch_description() -> LaunchDescription:
    return LaunchDescription([
        *declare_robot_arguments(None),
        *declare_policy_arguments(),
        DeclareLaunchArgument("bag", description="A recording of this robot"),
        declare_optional("max_error", "The exit status is 1 if chunk_l1 is above this"),
        declare_optional("report", "The .html file. By default, in the cache"),
        declare_optional("rate", "The playback rate. By default, 1"),
        declare_flag("every_frame", "As `understudy eval` does. With false, at policy.max_rate", "true"),
        declare_flag("play", "With false, print the command that plays the bag, and run until Ctrl-C", "true"),
        OpaqueFunction(function=_create_actions),
    ])  # fmt: skip


def _create_actions(context: LaunchContext) -> list[Action]:
    options = LaunchOptions(context, is_replay=True)
    parameters = {name: options.arguments[name] for name in ("bag", "report", "goal")} | {
        "folder": options.arguments["policy"],
        "max_error": options.parse_float("max_error", 1e-12, 1e12),
        "rate": options.parse_float("rate", 0.01, 100),
        "manual_playback": not options.is_set("play"),
    }
    # The scorer writes its report on Ctrl-C.
    scorer = options.create_node("policy_evaluation", "scorer", parameters, sigterm_timeout="120")
    max_rate = float(options.settings.fps) if options.is_set("every_frame") else None
    nodes = [scorer, *create_robot_nodes(options), *create_policy_nodes(options, max_rate)]

    def on_exit(event: ProcessExited, context: LaunchContext) -> Action | None:
        # Only an exception makes `ros2 launch` itself exit with an error.
        if event.returncode and (event.action is scorer or not context.is_shutdown):
            raise UnderstudyError(f"The replay failed: see the error from {event.process_name} above")
        return Shutdown() if event.action is scorer else None

    handler = OnProcessExit(target_action=lambda action: action in nodes, on_exit=on_exit)
    return [RegisterEventHandler(handler), *nodes, *create_rviz_nodes(options)]
