"""Reads single keys. `ros2 launch` forwards no input, so it opens the controlling terminal."""

import os
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO


def read_keys(terminal: BinaryIO | None) -> str:
    """The keys that were pressed since the last call, in lower case."""
    return ((terminal and terminal.read(64)) or b"").decode("latin-1").lower()


@contextmanager
def open_terminal() -> Iterator[BinaryIO | None]:
    """The controlling terminal, unbuffered and non-blocking; None if there is none, or this is a background job."""
    try:
        file = open("/dev/tty", "rb", buffering=0)  # noqa: PTH123, SIM115
    except OSError:
        yield None
        return
    with file:
        if os.tcgetpgrp(file.fileno()) != os.getpgrp():  # a background job's access would suspend the recorder too
            yield None
            return
        previous_attributes = tty.setcbreak(file.fileno())
        os.set_blocking(file.fileno(), False)
        try:
            yield file
        finally:
            termios.tcsetattr(file, termios.TCSAFLUSH, previous_attributes)
