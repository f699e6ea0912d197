"""Random training samples of two cameras, compared with LeRobot's loader on a dataset that LeRobot wrote."""

import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from bag_to_episodes.conversion.convert import convert_sources
from benchmarks.data.convert import SECONDS, convert_with_lerobot
from benchmarks.footage import ROBOT, SyntheticFootage
from benchmarks.lerobot_runner import call_lerobot
from benchmarks.measure import Row
from episode_io.read import read_dataset
from episode_io.samples import Samples
from policy_core.cli.console import log_info

_STEP_COUNT = 50


def measure_loader() -> list[Row]:
    with tempfile.TemporaryDirectory() as directory:
        bag = SyntheticFootage().write_bag(Path(directory, "bag"), SECONDS)
        root = Path(directory, "dataset")
        baseline_root = Path(directory, "lerobot")
        convert_sources([bag], ROBOT, root)
        convert_with_lerobot(bag, baseline_root)
        with patch.dict(os.environ, XDG_CACHE_HOME=directory):  # an empty cache
            start = time.perf_counter()
            samples = Samples(read_dataset(root), _STEP_COUNT)
            log_info(f"Building the cache of {len(samples)} frames took {time.perf_counter() - start:.1f} s")
        indices = np.random.default_rng(0).integers(len(samples), size=5000).tolist()
        start = time.perf_counter()
        for index in indices:
            torch.from_numpy(samples[index].images).permute(0, 3, 1, 2).float().div_(255)  # as LeRobot returns them
        seconds = (time.perf_counter() - start) / len(indices)
        baseline_seconds = call_lerobot("time_loading", root=baseline_root, steps=_STEP_COUNT, count=300)
        return [Row("loader", 1000 * seconds, 1000 * baseline_seconds, "ms", "LeRobotDataset")]
