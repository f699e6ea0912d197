"""CSV files as editors and spreadsheets save them, with errors that name the line."""

import csv
import math
from decimal import Decimal
from pathlib import Path

import numpy as np

from policy_core.errors import UnderstudyError

TIME_COLUMN = "timestamp"
MAX_SECONDS = 3600
"""The maximum duration of an episode, or of a file of targets."""


class CsvTable:
    """Column names are case-insensitive. Unless the separator is a comma, a comma may be the decimal mark."""

    def __init__(self, path: Path) -> None:
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise UnderstudyError(f"{path} is not UTF-8 text. Save it as CSV UTF-8") from None
        self.path = path
        self._separator = max(",;\t", key=next(filter(str.strip, lines), "").count)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
        except csv.Error as error:
            raise UnderstudyError(f"{path}, line {reader.line_num}: {error}") from None
        if len(rows) < 2:
            raise UnderstudyError(f"{path} needs a header and at least one row of numbers")
        self.header = [name.strip() for name in rows[0][1]]
        self._rows = rows[1:]

    def find_column(self, name: str) -> int | None:
        indices = [index for index, heading in enumerate(self.header) if heading.casefold() == name.casefold()]
        if len(indices) > 1:
            raise UnderstudyError(f"{self.path} has {len(indices)} columns named {name}")
        return indices[0] if indices else None

    def require_columns(self, names: list[str]) -> None:
        if missing_names := ", ".join(name for name in names if self.find_column(name) is None):
            raise UnderstudyError(
                f"{self.path} has no column {missing_names}. Its first row is: {', '.join(self.header)[:200]}"
            )

    def get_cells(self, name: str) -> list[tuple[int, str]]:
        """The line number and the text of every cell in column `name`."""
        self.require_columns([name])
        index = self.find_column(name) or 0
        column_count = len(self.header)
        for line, row in self._rows:
            if len(row) <= index or "".join(row[column_count:]).strip():
                raise UnderstudyError(f"{self.path}, line {line}: {len(row)} values under {column_count} headings")
        return [(line, row[index].strip()) for line, row in self._rows]

    def parse_number(self, line: int, text: str, name: str, is_optional: bool = False) -> float:
        """With `is_optional`, `text` may be empty or NaN, and gives NaN."""
        try:
            value = float(self._normalize_decimal_mark(text) or "nan")
            if math.isfinite(value) or (is_optional and math.isnan(value)):
                return value
        except ValueError:
            pass
        raise UnderstudyError(f"{self.path}, line {line}: {name} is '{text}', which is not a finite number")

    def read_numbers(self, name: str, is_optional: bool = False) -> np.ndarray:
        """(rows,)"""
        return np.array([self.parse_number(*cell, name, is_optional) for cell in self.get_cells(name)])

    def read_times(self) -> tuple[Decimal, np.ndarray]:
        """The first timestamp, which a float cannot hold exactly, and (rows,) seconds after it."""
        self.read_numbers(TIME_COLUMN)
        stamps = [Decimal(self._normalize_decimal_mark(text)) for _, text in self.get_cells(TIME_COLUMN)]
        times = np.array([float(stamp - stamps[0]) for stamp in stamps])
        if (reversals := np.flatnonzero(np.diff(times) <= 0)).size:
            line = self._rows[reversals[0] + 1][0]
            raise UnderstudyError(f"{self.path}, line {line}: the {TIME_COLUMN} does not increase")
        if times[-1] > MAX_SECONDS:
            raise UnderstudyError(
                f"{self.path} spans {times[-1]:g} s, and the limit is {MAX_SECONDS}. Is its {TIME_COLUMN} in seconds?"
            )
        return stamps[0], times

    def _normalize_decimal_mark(self, text: str) -> str:
        return text if self._separator == "," else text.replace(",", ".")
