"""Detects a change of HTTP client, from what requests reveal without a client identifier."""

from policy_models.server.http_protocol import Address


class ClientTracker:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.address: Address | None = None
        """Of the connection that sent the last request."""
        self._user_agent = ""
        self._is_persistent = False

    def record_request(self, address: Address, user_agent: str) -> bool:
        """Returns whether the client changed.

        A new port counts only after consecutive requests on one connection: many clients connect for each request.
        """
        has_changed = self.address is not None and (
            address[0] != self.address[0]
            or user_agent != self._user_agent
            or (self._is_persistent and address != self.address)
        )
        self._is_persistent = address == self.address
        self.address = address
        self._user_agent = user_agent
        return has_changed
