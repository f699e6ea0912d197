"""The exception whose message is for users."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnderstudyError(Exception):
    """Invalid input or a missing dependency. The message gives the cause and, where there is one, the fix."""


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix the message of an `UnderstudyError` with `source`, the file or topic that it concerns."""
    try:
        yield
    except UnderstudyError as error:
        raise UnderstudyError(f"{source}: {error}") from None
