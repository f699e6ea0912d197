"""The time that a training sample takes, compared with the fastest plain loop that also encodes every frame once."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from benchmarks.measure import Row, measure_medians
from benchmarks.models import reference
from benchmarks.models.baselines import BaselineEncoder, BaselineHead
from episode_io.media.frames import read_preprocessed_frames
from policy_core.cli.console import log_info
from policy_models.backends.devices import has_bf16
from policy_models.backends.eager import run_eagerly
from policy_models.metadata import BuiltinFamily, read_metadata
from policy_models.networks.network import Inputs, Targets, compute_masked_mean
from policy_training.data.feature_cache import FeatureCache
from policy_training.networks.data_module import ActionDataModule
from policy_training.networks.windows import SamplingConfig, WindowDataset
from policy_training.trainer.run import create_accelerator
from policy_training.trainer.trainer import Trainer

_BATCH_SIZES: dict[BuiltinFamily, int] = {"patch_policy": 8, "cvae_act": 32}
_EPOCHS = 10
"""Decoding and encoding a frame are amortized over this many uses."""


def _create_baseline_step(
    head: BaselineHead, windows: WindowDataset, batch_size: int, is_compiled: bool
) -> Callable[[int], None]:
    network = head.network.train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)

    def compute_loss(inputs: Inputs, targets: Targets) -> torch.Tensor:
        if network.architecture.uses_goal:
            return network.compute_loss(inputs, targets)
        return compute_masked_mean((head.predict_chunks(inputs) - targets.actions).abs(), targets.is_valid)

    loss_function = torch.compile(compute_loss, disable=not is_compiled)

    def run_step(step: int) -> None:
        rows = np.random.default_rng(step).integers(len(windows), size=batch_size)
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bf16()):
            loss = loss_function(*windows.get_batch(network.config, rows, network.noise_size))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return run_step


def measure_training(family: BuiltinFamily) -> list[Row]:
    directory = reference.get_trained_policy(family)
    metadata = read_metadata(directory)
    episodes = reference.get_split(family).training
    batch_size = _BATCH_SIZES[family]
    cache = FeatureCache.from_policy(directory, metadata.encoder, metadata.cameras)
    assert cache
    windows = WindowDataset(episodes, [cache.get_features(episodes, 1)], 1)
    head = BaselineHead(directory)
    network = copy.deepcopy(head.network).train()
    config = reference.create_training_config(family)
    data_module = ActionDataModule(network, windows, None, SamplingConfig())
    trainer_config = replace(config.trainer, batch_size=batch_size)
    trainer = Trainer(create_accelerator(config.is_reference), network, data_module, trainer_config)
    encoder = BaselineEncoder(directory)
    frames = itertools.chain.from_iterable(read_preprocessed_frames(x, cache.cameras, 1) for x in episodes)
    encoding_costs = measure_medians(
        lambda _: cache.backend.run(next(frames)), lambda _: run_eagerly(encoder, next(frames), has_bf16())
    )
    precision = "bf16" if has_bf16() else "fp32"
    baselines = {
        f"cached features, {name} {precision}": _create_baseline_step(
            copy.deepcopy(head), windows, batch_size, is_compiled
        )
        for name, is_compiled in (("eager", False), ("torch.compile", True))
    }
    step_cost, *step_costs = measure_medians(
        lambda step: trainer.run_step(step, 0.5), *baselines.values(), call_count=1
    )
    baseline_step_cost, baseline_name = min(zip(step_costs, baselines, strict=True))
    cost, baseline_cost = np.array([step_cost, baseline_step_cost]) / batch_size + np.array(encoding_costs) / _EPOCHS
    log_info(f"{1000 / cost:.1f} samples per second, against {1000 / baseline_cost:.1f}")
    log_info(f"A step takes {step_cost:.0f} ms, against {' and '.join(f'{x:.0f}' for x in step_costs)}")
    return [Row(f"train_{family.split('_')[0]}", float(cost), float(baseline_cost), "ms", baseline_name)]
