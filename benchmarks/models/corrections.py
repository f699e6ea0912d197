"""An operator's corrections against the same time spent on new demonstrations, on the simulated hook task."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.measure import Row
from episode_io.read import read_dataset
from policy_core.cli.console import log_info
from tools.launching import run_understudy

_INITIAL_DEMONSTRATION_COUNTS = {"knn_vinn": 9, "patch_policy": 14}
"""Few enough that about half of the episodes fail."""
_ROUND_EPISODE_COUNTS = 10, 15
_SERIES_COUNT = 3
_FIRST_LAYOUT = 100_000
_INITIAL_LAYOUT_COUNT = 200
_SERIES_LAYOUT_COUNT = 40
"""Every series is scored on its own part of the initial policy's layouts."""


@dataclass(frozen=True)
class _Learner:
    family: str
    directory: Path

    @property
    def policy(self) -> Path:
        return self.directory / "policy"

    def copy_to(self, name: str) -> "_Learner":
        return _Learner(self.family, shutil.copytree(self.directory, self.directory.with_name(name)))

    def record_episodes(self, seed: int, episode_count: int, is_correcting: bool = False) -> float:
        """Append them to the dataset. Returns the seconds for which the operator had control."""
        bags = self.directory / "bags"
        dataset = self.directory / "dataset"
        options = ("--correct", self.policy) if is_correcting else ()
        result = run_understudy(
            "sim", "record", "--seed", seed, "--episodes", episode_count, "--no-masks", "--out", bags, *options
        )
        run_understudy("convert", bags, "--robot", "hyundai_left", "--out", dataset)
        shutil.rmtree(bags)
        episodes = read_dataset(dataset).episodes[-episode_count:]
        total_seconds = sum(len(episode) / episode.fps for episode in episodes)
        log_info(f"{self.directory.name}: {result}, {total_seconds:.0f} s in total")
        return result.get("operator_seconds", total_seconds)

    def learn_episodes(self, seed: int) -> None:
        dataset = self.directory / "dataset"
        options = () if self.family == "knn_vinn" else ("--from", self.policy, "--minutes", 1, "--seed", seed)
        run_understudy("train", self.family, dataset, "--out", self.policy, "--overwrite", *options)

    def measure_failures(self, first_layout: int, layout_count: int) -> float:
        """In percent."""
        result = run_understudy("sim", "rollout", self.policy, "--seed", first_layout, "--episodes", layout_count)
        log_info(f"{self.directory.name}: {len(result['failures'])} of {layout_count} episodes failed")
        return 100 * len(result["failures"]) / layout_count


def measure_corrections(family: str) -> Iterator[Row]:
    """After every round, the failures of all series. Before the first, both are the same policy's."""
    with tempfile.TemporaryDirectory() as directory:
        initial = _Learner(family, Path(directory, "initial"))
        demonstration_count = _INITIAL_DEMONSTRATION_COUNTS[family]
        demonstration_seconds = initial.record_episodes(0, demonstration_count) / demonstration_count
        run_understudy("train", family, initial.directory / "dataset", "--out", initial.policy)
        initial_rate = initial.measure_failures(_FIRST_LAYOUT, _INITIAL_LAYOUT_COUNT)
        rates = np.mean([_run_series(initial, index, demonstration_seconds) for index in range(_SERIES_COUNT)], axis=0)
    for round_index, (rate, baseline_rate) in enumerate([(initial_rate, initial_rate), *rates.tolist()]):
        yield Row(f"{family} failures, round {round_index}", rate, baseline_rate, "%", "demonstrations")


def _run_series(initial: _Learner, index: int, demonstration_seconds: float) -> list[list[float]]:
    """For every round, the failure rates with corrections, and with demonstrations."""
    corrected = initial.copy_to(f"corrections {index}")
    demonstrated = initial.copy_to(f"demonstrations {index}")
    layouts = _FIRST_LAYOUT + index * _SERIES_LAYOUT_COUNT, _SERIES_LAYOUT_COUNT
    rates = []
    unmatched_seconds = 0.0
    for round_index, episode_count in enumerate(_ROUND_EPISODE_COUNTS):
        seed = 10_000 * (1 + index) + 1000 * round_index
        unmatched_seconds += corrected.record_episodes(seed, episode_count, is_correcting=True)
        demonstration_count = max(int(np.ceil(unmatched_seconds / demonstration_seconds)), 1)
        unmatched_seconds -= demonstrated.record_episodes(seed, demonstration_count)
        for learner in corrected, demonstrated:
            learner.learn_episodes(seed)
        rates.append([corrected.measure_failures(*layouts), demonstrated.measure_failures(*layouts)])
    return rates
