"""Terminal output: results on stdout; progress and log messages on stderr."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

_PROGRESS_INTERVAL_SECONDS = 10


def escape_control_characters(text: str) -> str:
    """Prevent names from users' files from sending escape sequences to the terminal. Newlines are preserved."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def log_info(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def track_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield `items`, with a progress bar on a terminal, and otherwise a log line every ten seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, label, total, console=Console(stderr=True))
        return
    start_time = time.monotonic()
    log_time = start_time
    for count, item in enumerate(items, 1):
        yield item
        if time.monotonic() - log_time > _PROGRESS_INTERVAL_SECONDS:
            log_time = time.monotonic()
            remaining_seconds = (log_time - start_time) * (total - count) / count
            log_info(f"{label}: {count} of {total}, about {remaining_seconds:.0f} s left")


def print_result(result: dict[str, Any], as_json: bool) -> None:
    text = json.dumps(result, indent=2) if as_json else escape_control_characters("\n".join(_format_lines(result)))
    print(text, flush=True)


def _format_lines(result: dict[str, Any]) -> Iterator[str]:
    for key, value in result.items():
        if isinstance(value, dict) and any(isinstance(child, dict | list) for child in value.values()):
            yield f"{key}:"
            yield from (f"  {line}" for line in _format_lines(value))
        elif key in ("problems", "notes") and value:
            yield f"{key}:"
            yield from (f"  - {line}" for line in value)
        else:
            yield f"{key}: {format_value(value)}"


def format_value(value: Any) -> str:
    """One line of text for a JSON value."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {format_value(child)}" for key, child in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value)) or "none"
    if isinstance(value, float):
        return f"{value:.5g}"
    return "none" if value is None else str(value)
