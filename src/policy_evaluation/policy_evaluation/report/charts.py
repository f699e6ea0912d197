"""The report's line charts, as SVG paths for its template."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

_MAX_POINTS = 1500
_MAX_SEGMENTS = 500


class Line(NamedTuple):
    style: str
    """A CSS class of the template."""
    x: np.ndarray
    y: np.ndarray
    """NaN separates segments."""


@dataclass(frozen=True)
class Chart:
    title: str
    x_unit: str
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    paths: list[tuple[str, str]]
    """Every line's style, and its SVG path in a 1000x1000 view box."""

    @classmethod
    def from_lines(cls, title: str, x_unit: str, lines: list[Line], include_zero: bool = False) -> Self:
        x_range = _compute_range(np.concatenate([line.x for line in lines]))
        y_range = _compute_range(np.concatenate([[0] if include_zero else [], *(line.y for line in lines)]))
        paths = [(line.style, _format_path(line, x_range, y_range)) for line in lines]
        return cls(title, x_unit, x_range, y_range, paths)


def _compute_range(values: np.ndarray) -> tuple[float, float]:
    low = float(np.nanmin(values))
    high = float(np.nanmax(values))
    return (low, high) if high - low > 1e-6 else (low - 0.001, high + 0.001)


def _format_path(line: Line, x_range: tuple[float, float], y_range: tuple[float, float]) -> str:
    points = np.column_stack([np.interp(line.x, x_range, [0, 1000]), np.interp(line.y, y_range, [1000, 0])])
    segments = np.ma.clump_unmasked(np.ma.masked_invalid(line.y))
    stride = len(points) // _MAX_POINTS + 1
    commands = []
    for segment in segments[:: len(segments) // _MAX_SEGMENTS + 1]:
        coordinates = [f"{x:.0f} {y:.0f}" for x, y in points[segment][::stride].tolist()]
        # The first point repeats, so that a segment of one point is drawn as a dot.
        commands.append(f"M{coordinates[0]}L{' '.join(coordinates)}")
    return "".join(commands)
