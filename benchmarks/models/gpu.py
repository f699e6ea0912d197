"""The `reference` presets on a GPU: dataset encoding, training and inference, compared with tuned PyTorch."""

import copy
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.measure import Row
from benchmarks.models.gpu_inputs import create_dataset, create_encoders
from episode_io.media.frames import count_rows, read_preprocessed_frames
from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_evaluation.evaluate import iterate_observations
from policy_models.backends.devices import has_cuda
from policy_models.load import load_policy
from policy_training.data.backbone import BackboneConfig
from policy_training.data.feature_cache import FeatureCache
from policy_training.data.split import DatasetSplit
from policy_training.knn.train_knn import KnnTrainingConfig, train_knn
from policy_training.networks.data_module import ActionDataModule
from policy_training.networks.presets import NetworkTrainingConfig, create_iris_config, create_patch_config
from policy_training.networks.train_network import train_network
from policy_training.networks.windows import WindowDataset
from policy_training.trainer.run import create_accelerator
from policy_training.trainer.trainer import Trainer

_EPISODE_COUNT = 24
_FRAME_COUNT = 300
_ENCODING_BATCH_SIZE = 64


def measure_gpu() -> list[Row]:
    if not has_cuda():
        raise UnderstudyError("The gpu benchmark needs a CUDA GPU, and PyTorch finds none")
    log_info(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. The encoders have random weights")
    with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, XDG_CACHE_HOME=directory):
        split = DatasetSplit.from_dataset(
            create_dataset(Path(directory, "videos"), _EPISODE_COUNT + 1, _FRAME_COUNT), 1
        )
        vit, resnet = create_encoders(Path(directory))
        configs = [
            replace(config, encoder=replace(config.encoder, source=source))
            for config, source in [
                (create_patch_config("l1", True), vit),
                (create_iris_config("cvae_full", True, 1), resnet),
            ]
            if isinstance(config.encoder, BackboneConfig)
        ]
        return list(Benchmark(Path(directory), split, torch.device("cuda")).measure_all(vit, configs))


@dataclass(frozen=True)
class Benchmark:
    directory: Path
    split: DatasetSplit
    device: torch.device
    call_count: int = 50
    """In every timed block."""
    baselines: tuple[str, ...] = ("eager", "compiled")
    """`compiled` is `torch.compile` with CUDA graphs. Its compilation is not timed."""

    def measure_all(self, knn_encoder: str, configs: list[NetworkTrainingConfig]) -> Iterator[Row]:
        train_knn(self.split, self.directory / "knn_vinn", KnnTrainingConfig(is_reference=True, encoder=knn_encoder))
        yield from self.measure_inference("knn_vinn")
        for config in configs:
            short_config = replace(config, trainer=replace(config.trainer, steps=self.call_count, validation_count=1))
            train_network(self.split, self.directory / config.family, short_config)
            yield from self.measure_inference(config.family)
            yield from self.measure_training(config)

    def measure_inference(self, family: str) -> Iterator[Row]:
        """640x480 frames to a chunk. The baselines differ only in how the modules run, at the same precisions."""
        policy = load_policy(self.directory / family)
        log_info(f"{family}: {policy.backend_description}")
        inputs = [
            replace(observation, stamp=0)
            for _, observation in iterate_observations(policy.card, self.split.held_out[0], 10)
        ]

        def time_policy() -> float:
            return self._time_calls(lambda index: policy.predict(inputs[index % len(inputs)]))

        cost = time_policy()
        for baseline in self.baselines:
            for role, backend in policy.backends.items():
                module = _compile_baseline(baseline, policy.artifacts[role].load_module().eval().to(self.device))
                policy.backends[role] = replace(backend, run=self._wrap_module(module, "bf16" in backend.name))
            yield Row(f"gpu inference, {family}, {baseline}", cost, time_policy(), "ms", baseline)

    def measure_training(self, config: NetworkTrainingConfig) -> Iterator[Row]:
        """The baselines' batches are ready on the device. They use bf16 and fused AdamW, and clip and average too."""
        policy = load_policy(self.directory / config.family)
        cache = FeatureCache(policy.artifacts["encoder"], policy.card.cameras)
        yield self.measure_encoding(
            config.family, cache, policy.artifacts["encoder"].load_module().eval().to(self.device)
        )
        windows = WindowDataset(self.split.training, [cache.get_features(self.split.training, 1)], 1)
        network = policy.artifacts["network"].load_module()
        data_module = ActionDataModule(network, windows, None, config.sampling)
        trainer = Trainer(create_accelerator(is_large_model=False), network, data_module, config.trainer)
        cost = self._time_calls(lambda index: trainer.run_step(index, 0.5))
        batches = [
            data_module.sample_batch(np.random.default_rng(seed), config.trainer.batch_size, np.s_[:], 0)
            for seed in range(8)
        ]
        for baseline in self.baselines:
            step = self._create_training_step(
                policy.artifacts["network"].load_module().to(self.device), batches, baseline
            )
            yield Row(f"gpu training step, {config.family}, {baseline}", cost, self._time_calls(step), "ms", baseline)

    def measure_encoding(self, family: str, cache: FeatureCache, encoder: torch.nn.Module) -> Row:
        """Videos to fp16 features in a file. The baseline decodes in a DataLoader's workers and encodes in batches."""
        episodes = self.split.training
        frame_count = count_rows(episodes, 1) * len(cache.cameras)
        start = time.perf_counter()
        with patch.dict(os.environ, XDG_CACHE_HOME=str(self.directory / f"{family}-cache")):
            cache.get_features(episodes, 1)
        cost = time.perf_counter() - start

        def decode_episode(episode: Any) -> torch.Tensor:
            return torch.from_numpy(np.concatenate(list(read_preprocessed_frames(episode, cache.cameras, 1))))

        is_cuda = self.device.type == "cuda"
        worker_count = min(len(os.sched_getaffinity(0)), 12) if is_cuda else 0
        dataset: Any = episodes
        start = time.perf_counter()
        loader: Any = DataLoader(dataset, None, num_workers=worker_count, collate_fn=decode_episode, pin_memory=is_cuda)
        with tempfile.TemporaryFile(dir=self.directory) as file, torch.inference_mode(), self._create_autocast(is_cuda):
            for frames in loader:
                for batch in frames.split(_ENCODING_BATCH_SIZE):
                    file.write(encoder(batch.to(self.device, non_blocking=True)).half().contiguous().cpu().numpy())
        baseline_cost = time.perf_counter() - start
        return Row(
            f"gpu encoding, {family}, DataLoader",
            1000 * cost / frame_count,
            1000 * baseline_cost / frame_count,
            "ms",
            "DataLoader",
        )

    def _create_training_step(self, network: Any, batches: list[Any], baseline: str) -> Callable[[int], None]:
        parameters = list(network.parameters())
        averages = list(copy.deepcopy(network).parameters())
        optimizer = torch.optim.AdamW(parameters, 1e-4, fused=True)
        update_averages = torch.optim.swa_utils.get_ema_multi_avg_fn()
        compute_loss = _compile_baseline(baseline, network.compute_loss)

        def run_step(index: int) -> None:
            optimizer.zero_grad()
            with self._create_autocast(self.device.type == "cuda"):
                loss = compute_loss(*batches[index % len(batches)])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            update_averages(averages, parameters, None)

        return run_step

    def _wrap_module(self, module: Any, uses_bf16: bool) -> Callable[[np.ndarray], np.ndarray]:
        def run_module(values: np.ndarray) -> np.ndarray:
            with torch.inference_mode(), self._create_autocast(uses_bf16):
                return module(torch.tensor(values, device=self.device)).float().cpu().numpy()

        return run_module

    def _create_autocast(self, enabled: bool) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled)

    def _time_calls(self, function: Callable[[int], object]) -> float:
        """Milliseconds per call: the median of three blocks, after one that warms up."""
        durations = []
        for block in range(4):
            start = time.perf_counter()
            for index in range(self.call_count):
                function(block * self.call_count + index)
            torch.get_device_module(self.device).synchronize()
            durations.append(1000 * (time.perf_counter() - start) / self.call_count)
        return statistics.median(durations[1:])


def _compile_baseline(baseline: str, function: Any) -> Any:
    return torch.compile(function, mode="reduce-overhead", dynamic=False) if baseline == "compiled" else function
