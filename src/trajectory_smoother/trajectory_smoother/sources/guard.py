"""Turns a plug-in source's exceptions into conditions, so that the smoother brakes and keeps running."""

from collections.abc import Callable

from policy_core.status import Condition, StatusCode
from trajectory_smoother.sources.interface import CommandSource, NamedChunk


class GuardedSource:
    """After an exception it requests control until the failure is reported: an operator may be trying to take over."""

    def __init__(self, name: str, source: CommandSource) -> None:
        self.priority = source.priority
        self.topic = source.topic
        self._name = name
        self._source = source
        self._failure: Condition | None = None

    def is_requesting_control(self, now: int) -> bool:
        return bool(self._call_method(self._source.is_requesting_control, now) or self._failure)

    def get_conditions(self, now: int) -> list[Condition]:
        conditions = self._call_method(self._source.get_conditions, now) or []
        if failure := self._failure:
            self._failure = None
            return [failure, *conditions]
        return conditions

    def poll_chunk(self, now: int) -> NamedChunk | None:
        return self._call_method(self._source.poll_chunk, now)

    def _call_method[Result](self, method: Callable[[int], Result], now: int) -> Result | None:
        try:
            return method(now)
        except Exception as error:
            message = f"the command source {self._name} raised {error!r}"
            self._failure = Condition(StatusCode.SOURCE_FAILED, self._name, message)
            return None
