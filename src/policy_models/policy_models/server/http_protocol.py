"""HTTP connection timeouts and eviction. uvicorn has a timeout only between requests."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

REQUEST_TIMEOUT = 20
"""Seconds that a client may send nothing, or fall behind `MIN_BYTES_PER_SECOND`."""
MIN_BYTES_PER_SECOND = 1000
MAX_CONNECTIONS = 256
BACKLOG = 128
"""asyncio accepts this many sockets at once, before any is evicted, so it must be well below the open file limit."""

Address = tuple[str, int]


class TimeoutProtocol(H11Protocol):
    """Closes stalled connections. Above `MAX_CONNECTIONS`, evicts the one that is nearest to its deadline.

    uvicorn's `limit_concurrency` refuses the newest connection instead, so idle ones could block every client.
    """

    def __init__(self, get_active_address: Callable[[], Address | None], **arguments: Any) -> None:
        """The connection from `get_active_address()` is never evicted. `arguments` are `H11Protocol`'s."""
        super().__init__(**arguments)
        self._get_active_address = get_active_address
        self._request_deadline = self.loop.time() + REQUEST_TIMEOUT

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        others = [connection for connection in self.connections if isinstance(connection, TimeoutProtocol)]
        if len(others) >= MAX_CONNECTIONS:
            min(others, key=TimeoutProtocol._get_priority)._abort_connection()
        super().connection_made(transport)
        self._timer = self.loop.call_at(self._request_deadline, self._check_deadline)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        extended_deadline = self._request_deadline + len(data) / MIN_BYTES_PER_SECOND
        self._request_deadline = min(extended_deadline, self.loop.time() + REQUEST_TIMEOUT)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._request_deadline = self.loop.time() + REQUEST_TIMEOUT
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        """The app may respond before or after this. h11 refuses a second response, and a body for HEAD."""
        if self.cycle:
            self.cycle.disconnected = True
        with suppress(h11.LocalProtocolError):
            super().send_400_response(msg)
        self.transport.close()

    def shutdown(self) -> None:
        if self._is_processing():
            super().shutdown()
        else:
            self._abort_connection()

    def _is_processing(self) -> bool:
        """Whether the client is waiting for the server, rather than the server for the client."""
        is_received = self.cycle is not None and not self.cycle.more_body
        return is_received and not self.cycle.response_complete and not self.flow.write_paused

    def _get_priority(self) -> tuple[bool, bool, float]:
        return self.client == self._get_active_address(), self._is_processing(), self._request_deadline

    def _check_deadline(self) -> None:
        if self._is_processing():
            self._request_deadline = self.loop.time() + REQUEST_TIMEOUT
        if self.loop.time() < self._request_deadline:
            self._timer = self.loop.call_at(self._request_deadline, self._check_deadline)
        else:
            self._abort_connection()

    def _abort_connection(self) -> None:
        """`transport.close` would wait for a client that does not read its responses."""
        self.connections.discard(self)
        self.transport.abort()
