"""`ros2 run policies check`: measures a robot's topics, and reports what prevents arming."""

import json
from typing import Annotated, Any

import rclpy
import typer

from policies.operator.topic_checker import TopicCheckerNode
from policy_core.cli.console import escape_control_characters
from policy_core.cli.main import run_script
from policy_core.cli.options import JsonFlag, RobotOption
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import SIM_NAMESPACE
from policy_ros.transport import configure_udp_transport


def _print_result(result: dict[str, Any]) -> None:
    width = max(len(row["topic"]) for row in result["topics"])
    print(f"{'topic':{width}} {'Hz':>7} {'age, ms':>8}  QoS")
    for row in result["topics"]:
        print(f"{row['topic']:{width}} {row['hz'] or '-':>7} {row['age_ms'] or '-':>8}  {row['qos'] or '-'}")
    lines = [f"Problem: {text}" for text in result["problems"]] + [f"Warning: {text}" for text in result["warnings"]]
    print(escape_control_characters("\n".join(lines) or "Ready to arm."))


def check_robot(
    robot: RobotOption,
    is_simulated: Annotated[bool, typer.Option("--sim", help="For a graph launched with sim:=true.")] = False,
    namespace: str = "",
    use_sim_time: Annotated[bool, typer.Option("--use-sim-time", help="Follow /clock.")] = False,
    duration: Annotated[float, typer.Option("--seconds", min=1, max=600, help="How long to measure.")] = 2,
    as_json: JsonFlag = False,
) -> None:
    """List every topic's rate, age and QoS, and what prevents arming. It publishes nothing.

    A problem prevents arming, and makes the exit status 1, except with --json, since `ros2 run` reports a failure on
    stdout. A warning does neither, but may stop the robot once it is armed.
    """
    robot_config = load_robot(robot)
    driver_namespace = SIM_NAMESPACE if is_simulated else ""
    with configure_udp_transport() as transport_error:
        rclpy.init(args=[])
        checker = TopicCheckerNode(robot_config, driver_namespace or namespace, driver_namespace, use_sim_time)
        result = checker.check_topics(duration, transport_error)
        rclpy.shutdown()
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        _print_result(result)
    raise typer.Exit(bool(result["problems"]) and not as_json)


def main() -> None:
    run_script(check_robot)
