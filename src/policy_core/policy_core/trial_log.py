"""The log of real and of simulated trials: one JSON object per line. docs/correcting.md describes the keys."""

import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import Field, NonNegativeFloat

from policy_core.files.documents import StrictModel, parse_json, validate_document
from policy_core.markers import Outcome

LOG_FILE = "trials.jsonl"


class TrialRecord(StrictModel):
    """The field names are the stored keys."""

    policy: str
    outcome: Outcome
    stop_cause: str
    """`done`, `time_limit`, `operator`, `success` or `terminated`, or the status code of a fault."""
    duration: NonNegativeFloat
    simulated: bool
    intervened: bool = False
    seed: int | None = None
    bag: str | None = None
    """Relative to the log's directory."""
    camera_topics: list[str] = Field(default_factory=list)
    """The names under which the bag may have the first camera."""

    @property
    def is_success(self) -> bool:
        """A trial that needed the operator is no success of the policy."""
        return self.outcome == "success" and not self.intervened


def append_trials(path: Path, records: Iterable[TrialRecord]) -> None:
    """They are on the disk when it returns."""
    with path.open("a+b") as file:
        file.seek(0)
        separator = b"" if file.read()[-1:] in (b"", b"\n") else b"\n"  # An editor may have removed the last one.
        file.write(separator + b"".join(record.model_dump_json().encode() + b"\n" for record in records))
        file.flush()
        os.fsync(file.fileno())


def read_trials(path: Path) -> list[TrialRecord]:
    records = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if line.strip():
            source = f"{path}, line {number}"
            records.append(validate_document(TrialRecord, parse_json(line, source), source))
    return records
