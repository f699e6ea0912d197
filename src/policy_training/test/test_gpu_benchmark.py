"""`./run bench gpu`, at tiny sizes on a CPU."""

import importlib
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import fixtures
from policy_core.errors import UnderstudyError
from policy_models.backends import selection
from policy_training.data.split import DatasetSplit
from policy_training.networks.presets import create_iris_config


@pytest.fixture
def gpu_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])
    return importlib.import_module("benchmarks.models.gpu")


def test_benchmark_without_a_gpu_names_the_cause(gpu_benchmark, monkeypatch):
    monkeypatch.setattr(gpu_benchmark, "has_cuda", lambda: False)
    with pytest.raises(UnderstudyError, match="needs a CUDA GPU"):
        gpu_benchmark.measure_gpu()


def test_benchmark_measures_every_row(gpu_benchmark, tmp_path, monkeypatch):
    get_factories = selection._get_factories
    # Only eager torch, since an export is slow.
    monkeypatch.setattr(
        selection, "_get_factories", lambda artifact: {"torch f32": get_factories(artifact)["torch f32"]}
    )
    split = DatasetSplit.from_dataset(gpu_benchmark.create_dataset(tmp_path / "videos", 3, 4), 1)
    config = create_iris_config("cvae_full", False, 1)
    config = replace(
        config, encoder=replace(config.encoder, source=fixtures.get_encoder("resnet")), rows_per_second=None
    )
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    benchmark = gpu_benchmark.Benchmark(tmp_path, split, device, call_count=1, baselines=("eager",))
    rows = list(benchmark.measure_all(fixtures.get_encoder(), [config]))
    assert [row.name for row in rows] == [
        "gpu inference, knn_vinn, eager",
        "gpu inference, cvae_act, eager",
        "gpu encoding, cvae_act, DataLoader",
        "gpu training step, cvae_act, eager",
    ]
    assert all(row.cost > 0 and row.baseline_cost > 0 for row in rows)
