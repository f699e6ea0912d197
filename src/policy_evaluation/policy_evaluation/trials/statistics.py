"""Success rates, and whether they differ."""

import itertools
import math
from collections import Counter
from typing import Any

from policy_core.trial_log import TrialRecord

_SIGNIFICANCE_LEVEL = 0.05


def compute_wilson_interval(success_count: int, trial_count: int) -> list[float]:
    """The lower and upper bound of the success rate, at 95% confidence."""
    z = 1.96
    half_width = z * (success_count * (trial_count - success_count) / trial_count + z * z / 4) ** 0.5
    return [(success_count + z * z / 2 + sign * half_width) / (trial_count + z * z) for sign in (-1, 1)]


def summarize_successes(success_count: int, trial_count: int) -> dict[str, Any]:
    return {
        "success_rate": success_count / trial_count,
        "interval_95": compute_wilson_interval(success_count, trial_count),
        "successes": success_count,
        "episodes": trial_count,
    }


def compute_p_value(first_successes: int, first_trials: int, second_successes: int, second_trials: int) -> float:
    """Fisher's exact test, two-sided, of whether two success rates are equal."""
    total = first_successes + second_successes
    counts = [math.comb(first_trials, count) * math.comb(second_trials, total - count) for count in range(total + 1)]
    return sum(count for count in counts if count <= counts[first_successes]) / sum(counts)


def summarize_trials(records: list[TrialRecord]) -> dict[str, Any]:
    """The p-values have Bonferroni's correction for the number of pairs."""
    policies: dict[str, dict[str, Any]] = {}
    for name in sorted({record.policy for record in records}):
        trials = [record for record in records if record.policy == name]
        policies[name] = summarize_successes(sum(trial.is_success for trial in trials), len(trials)) | {
            "interventions": sum(trial.intervened for trial in trials),
            "stop_causes": dict(Counter(trial.stop_cause for trial in trials)),
        }
    pairs = list(itertools.combinations(policies, 2))
    comparisons = {}
    for pair in pairs:
        counts = [policies[name][key] for name in pair for key in ("successes", "episodes")]
        p_value = min(len(pairs) * compute_p_value(*counts), 1.0)
        comparisons[" and ".join(pair)] = {"p_value": p_value, "significant": p_value < _SIGNIFICANCE_LEVEL}
    return {"policies": policies, "comparisons": comparisons}
