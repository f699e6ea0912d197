"""`understudy serve`."""

import os
import socket
from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError

TOKEN_VARIABLE = "UNDERSTUDY_TOKEN"


def serve_policy(
    policy: Annotated[Path | None, typer.Argument(help="A policy directory. By default, VPI_KNN_BANK.")] = None,
    host: Annotated[str, typer.Option(help=f"Any but loopback needs a token in {TOKEN_VARIABLE}.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    ensemble: Annotated[bool, typer.Option(help="Average overlapping chunks.")] = True,
) -> None:
    """Serve a policy over HTTP, one action per request. The actions do not pass through the smoother."""
    from policy_models.server.environment import create_stepper
    from policy_models.server.http_app import create_server, is_loopback

    token = os.environ.get(TOKEN_VARIABLE, "")
    if not token and not is_loopback(host):
        raise UnderstudyError(
            f"Serving on '{host}' needs a token. Set {TOKEN_VARIABLE}, for instance to $(openssl rand -hex 16)"
        )
    stepper = create_stepper(policy, os.environ, ensemble)
    server = create_server(stepper, token)
    is_ipv6 = ":" in host
    listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url_host = f"[{host}]" if is_ipv6 else host
    log_info(f"{stepper.policy.backend_description}\nServing on http://{url_host}:{listener.getsockname()[1]}")
    server.run([listener])
