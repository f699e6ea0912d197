"""`ros2 run policies trials`."""

import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import rclpy
import typer
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from policies.operator.terminal import open_terminal
from policies.runs.trials import TrialSeries, TrialSettings
from policy_core.cli.main import run_script
from policy_core.cli.options import RobotOption
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import SIM_NAMESPACE
from policy_core.trial_log import LOG_FILE
from policy_models.metadata import read_metadata
from policy_ros.robot_node import spin_node
from policy_ros.transport import configure_udp_transport


def run_trials(
    policies: Annotated[list[Path], typer.Argument(help="Policy directories. Several run in a hidden random order.")],
    robot: RobotOption,
    output_directory: Annotated[Path, typer.Option("--out", help="For the log and the bags. A rerun continues it.")],
    trial_count: Annotated[int, typer.Option("--trials", min=1, help="For every policy.")] = 20,
    time_limit: Annotated[float, typer.Option("--seconds", min=0.1, max=3600, help="A trial's time limit.")] = 60,
    moves_home: Annotated[bool, typer.Option("--home/--no-home", help="Move home before every trial.")] = True,
    is_simulated: Annotated[bool, typer.Option("--sim", help="For a graph launched with sim:=true.")] = False,
    namespace: str = "",
    use_sim_time: Annotated[bool, typer.Option("--use-sim-time", help="Follow /clock.")] = False,
) -> None:
    """Run and record trials on a launched graph, and report every policy's success rate. It moves the robot."""
    robot_config = load_robot(robot)
    directories = list(dict.fromkeys(policy.resolve() for policy in policies))
    for directory in directories:
        if errors := read_metadata(directory).check_compatibility(robot_config, is_simulated):
            raise UnderstudyError(f"the policy at {directory} is refused: {'; '.join(errors)}")
    if moves_home and all(home is None for home in robot_config.get_home_positions(is_simulated)):
        raise UnderstudyError(f"No joint of {robot_config.name} has a home. Add them, or pass --no-home")
    driver_namespace = SIM_NAMESPACE if is_simulated else ""
    settings = TrialSettings(
        robot_config, directories, trial_count, time_limit, output_directory, driver_namespace, moves_home
    )
    # Every signal raises KeyboardInterrupt while the context is valid, so that the robot is disarmed.
    for signal_number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(signal_number, signal.default_int_handler)
    with configure_udp_transport(), open_terminal() as terminal:
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        parameters = [Parameter("use_sim_time", value=use_sim_time)]
        node = rclpy.create_node("trials", namespace=driver_namespace or namespace, parameter_overrides=parameters)
        series = TrialSeries(node, settings, terminal)
        is_finished = threading.Event()
        thread = threading.Thread(target=spin_node, args=(node, is_finished.is_set))
        thread.start()
        try:
            with suppress(KeyboardInterrupt):
                series.run_trials()
        finally:
            is_finished.set()
            thread.join()
            rclpy.shutdown()
    if (output_directory / LOG_FILE).exists():
        raise typer.Exit(subprocess.run(["understudy", "trials", output_directory.absolute()]).returncode)


def main() -> None:
    run_script(run_trials)
