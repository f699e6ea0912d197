"""640x480 frames to a chunk, with the published models."""

from collections.abc import Callable

import numpy as np

from benchmarks.lerobot_runner import call_lerobot
from benchmarks.measure import Row, compare_timings, measure_medians
from benchmarks.models import reference
from benchmarks.models.baselines import BaselineKnn, BaselineNetwork
from policy_core.chunk import Observation
from policy_core.cli.console import log_info
from policy_models.load import load_policy
from policy_models.metadata import BuiltinFamily

_ACT_PEERS: list[BuiltinFamily] = ["knn_vinn", "patch_policy"]


def _bind_observations(
    predict: Callable[[Observation], object], observations: list[Observation]
) -> Callable[[int], object]:
    return lambda index: predict(observations[index % len(observations)])


def measure_inference(family: BuiltinFamily) -> list[Row]:
    baseline_class = BaselineKnn if family == "knn_vinn" else BaselineNetwork
    observations = reference.get_held_out_observations(family)
    policy = load_policy(reference.get_full_size_policy(family))
    baseline = baseline_class(reference.get_full_size_policy(family), observations[0])
    differences = [
        np.abs(policy.predict(observation).positions - baseline.predict(observation)).mean()
        for observation in observations[:12]
    ]
    log_info(policy.backend_description)
    log_info(f"The chunks differ from the baseline's by {np.mean(differences):.4f} rad on average")
    calls = [_bind_observations(predict, observations) for predict in (policy.predict, baseline.predict)]
    return [compare_timings(family, calls[0], calls[1], baseline.name)]


def compare_with_act() -> list[Row]:
    """LeRobot's ACT is another model: what a user would otherwise choose, for two cameras and 26 joints."""
    act_costs = {
        f"{width}x{height}": 1000 * call_lerobot("time_act", height=height, width=width)
        for height, width in ((480, 640), (224, 224))
    }
    rows = []
    for family in _ACT_PEERS:
        policy = load_policy(reference.get_full_size_policy(family))
        (cost,) = measure_medians(_bind_observations(policy.predict, reference.get_held_out_observations(family)))
        rows += [
            Row(f"{family} beside ACT at {size}", cost, act_cost, "ms", "LeRobot's ACT")
            for size, act_cost in act_costs.items()
        ]
    return rows
