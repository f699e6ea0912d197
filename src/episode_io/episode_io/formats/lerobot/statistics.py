"""The statistics by which LeRobot normalizes features."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from policy_core.chunk import interpolate_rows

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
STATISTIC_NAMES = "min", "max", "mean", "std", *_QUANTILES, "count"
Statistics = dict[str, list[Any]]


def compute_statistics(values: np.ndarray, frame_count: int) -> Statistics:
    """Over the first axis of `values`, ignoring NaN."""
    values = values.astype(float)[:, None] if values.ndim == 1 else values.astype(float)
    fractions = np.array(list(_QUANTILES.values()))
    if np.isnan(values).any():
        with warnings.catch_warnings(action="ignore"):  # a column may be all NaN
            results = [function(values, axis=0) for function in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)]
            results += list(np.nanquantile(values, fractions, axis=0))
    else:
        # np.quantile's overhead would dominate the time that `edit` takes.
        sorted_values = np.sort(values, axis=0).reshape(len(values), -1)
        quantiles = interpolate_rows(fractions * (len(values) - 1), np.arange(len(values)), sorted_values)
        results = [values.min(0), values.max(0), values.mean(0), values.std(0)]
        results += list(quantiles.reshape(-1, *values.shape[1:]))
    return dict(zip(STATISTIC_NAMES, [*(result.tolist() for result in results), [frame_count]], strict=True))


def merge_statistics(parts: Sequence[Statistics]) -> Statistics:
    """For images, whose pixels are no longer in memory. A quantile is the weighted mean of the parts' quantiles."""
    columns = {name: np.array([part[name] for part in parts]) for name in STATISTIC_NAMES}
    weights = columns["count"][:, 0]
    merged = {name: np.average(values, axis=0, weights=weights) for name, values in columns.items()}
    squares = columns["std"] ** 2 + (columns["mean"] - merged["mean"]) ** 2
    merged["std"] = np.sqrt(np.average(squares, axis=0, weights=weights))
    merged |= {"min": columns["min"].min(0), "max": columns["max"].max(0), "count": columns["count"].sum(0)}
    return {name: value.tolist() for name, value in merged.items()}
