"""Runs lerobot_peer.py and lerobot_act_server.py in LeRobot's environment."""

import json
import multiprocessing
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from policy_core.errors import UnderstudyError

_PEER_SCRIPT = Path(__file__).with_name("lerobot_peer.py")
_LEROBOT_PYTHON = Path(__file__).parents[1] / ".env/lerobot/bin/python"


def require_lerobot() -> None:
    if not _LEROBOT_PYTHON.exists():
        raise UnderstudyError("This benchmark needs LeRobot. `./run lerobot` installs it")


@contextmanager
def start_act_server() -> Iterator[Connection]:
    connection, server_connection = multiprocessing.Pipe()
    descriptor = server_connection.fileno()
    command = [str(_LEROBOT_PYTHON), "-I", str(_PEER_SCRIPT.with_name("lerobot_act_server.py")), str(descriptor)]
    with subprocess.Popen(command, stdout=sys.stderr, pass_fds=[descriptor]), connection:
        server_connection.close()  # So that `recv` raises EOFError if the server exits.
        yield connection
        connection.send(None)


def call_lerobot(function_name: str, **arguments: Any) -> float:
    require_lerobot()
    command = [str(_LEROBOT_PYTHON), "-I", str(_PEER_SCRIPT), function_name, json.dumps(arguments, default=str)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise UnderstudyError(f"LeRobot failed: {process.stderr[-2000:]}")
    return float(process.stdout.split()[-1])
