"""A benchmark's result, and timing."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """`cost` is Understudy's. Lower is better."""

    name: str
    cost: float
    baseline_cost: float
    unit: str
    baseline_name: str

    @property
    def ratio(self) -> float:
        return self.baseline_cost / self.cost if self.cost else math.inf if self.baseline_cost else 1.0

    def to_json(self) -> dict[str, str | float | None]:
        return {
            "name": self.name,
            "ours": self.cost,
            "baseline": self.baseline_cost,
            "baseline_name": self.baseline_name,
            "unit": self.unit,
            "ratio": self.ratio if math.isfinite(self.ratio) else None,
        }


def measure_medians(*functions: Callable[[int], object], call_count: int = 10) -> list[float]:
    """Every function's median milliseconds per call. They alternate, so that a change of load affects them all."""
    durations: list[list[float]] = [[] for _ in functions]
    for round_index in range(5):
        for function, function_durations in zip(functions, durations, strict=True):
            time.sleep(0.3)  # until the previous function's threads stop spinning
            function(0)
            for call_index in range(call_count):
                start = time.perf_counter()
                function(round_index * call_count + call_index)
                function_durations.append(1000 * (time.perf_counter() - start))
    return list(map(statistics.median, durations))


def compare_timings(
    name: str, function: Callable[[int], object], baseline: Callable[[int], object], baseline_name: str
) -> Row:
    cost, baseline_cost = measure_medians(function, baseline)
    return Row(name, cost, baseline_cost, "ms", baseline_name)
