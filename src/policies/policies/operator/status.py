"""`ros2 run policies status`: every node's state, in a terminal."""

import time
from contextlib import suppress
from typing import Annotated

import rclpy
import typer
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.executors import ExternalShutdownException
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from policy_core.cli.console import escape_control_characters
from policy_ros.diagnostics import ERROR, OK, WARN
from policy_ros.transport import configure_udp_transport

_LEVELS = {OK: ("ok", "green"), WARN: ("warning", "yellow"), ERROR: ("error", "red")}
_HIDDEN_KEYS = "role", "state"
_SILENCE_TIMEOUT = 3.0
_SNAPSHOT_DURATION = 4.5
"""Seconds for which `--once` collects statuses."""


def render_table(latest_statuses: dict[str, tuple[float, DiagnosticStatus]]) -> Table | Text:
    """`latest_statuses` has, by node name, a status's `time.monotonic` receive time and the status."""
    if not latest_statuses:
        return Text("Nothing on /diagnostics. Is the graph launched, in this ROS_DOMAIN_ID?")
    table = Table("Node", "State", "Message", box=None)
    for name, (receive_time, status) in sorted(latest_statuses.items()):
        level, color = _LEVELS.get(status.level, ("stale", "red"))
        if (age := time.monotonic() - receive_time) > _SILENCE_TIMEOUT:
            level = f"silent {age:.0f} s"
            color = "red"
        details = [
            f"{entry.key} {entry.value}"
            for entry in status.values
            if entry.key not in _HIDDEN_KEYS and (entry.key == "fault" or entry.value not in status.message)
        ]
        message = Text(escape_control_characters(status.message))
        if details:
            message.append("\n" + escape_control_characters(", ".join(details)), "dim")
        table.add_row(Text(escape_control_characters(name)), Text(level, color), message)
    return table


def show_status(
    namespace: Annotated[str, typer.Option(help="Show only the nodes under it, such as /sim.")] = "",
    once: Annotated[bool, typer.Option("--once", help="Print the table, and exit.")] = False,
) -> None:
    """Show every node's state and metrics until Ctrl-C. It publishes nothing."""
    rclpy.init(args=[])
    node = rclpy.create_node("status")
    console = Console()
    latest_statuses: dict[str, tuple[float, DiagnosticStatus]] = {}
    prefix = f"/{namespace.strip('/')}/" if namespace.strip("/") else ""

    def on_diagnostics(message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.startswith(prefix):
                latest_statuses[status.name] = time.monotonic(), status

    node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 50)
    deadline = time.monotonic() + (_SNAPSHOT_DURATION if once or not console.is_terminal else float("inf"))
    with suppress(KeyboardInterrupt, ExternalShutdownException), Live(console=console) as display:
        while time.monotonic() < deadline:
            rclpy.spin_once(node, timeout_sec=0.25)
            display.update(render_table(latest_statuses))
    rclpy.try_shutdown()


def main() -> None:
    with configure_udp_transport():  # joining the shared memory transport can block the robot's nodes
        typer.run(show_status)
