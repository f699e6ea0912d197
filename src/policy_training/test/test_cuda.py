"""The GPU code paths. Tests with a `device` parameter also run on a CPU; the others need CUDA."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

import fixtures
from episode_io.read import read_dataset
from policy_evaluation.evaluate import iterate_observations
from policy_models.backends import device_runner, selection
from policy_models.backends.artifact import ModelArtifact
from policy_models.backends.device_runner import DeviceRunner
from policy_models.backends.precision import PrecisionResult
from policy_models.encoders.model import load_backbone
from policy_models.encoders.storage import read_encoder
from policy_models.knn import search
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from policy_models.networks.build import build_network
from policy_training import calibration
from policy_training.cli.train import run_training
from policy_training.data import prefetch
from policy_training.data.feature_cache import FeatureCache
from policy_training.encoders.data_module import ContrastiveDataModule
from policy_training.networks import windows
from policy_training.networks.data_module import ActionDataModule
from policy_training.networks.presets import create_iris_config, create_patch_config
from policy_training.trainer import trainer

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
on_every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
SAMPLING = windows.SamplingConfig(goal_relabel_probability=0.5, history_dropout=0.3, feature_dropout=0.1)


def read_episodes():
    return read_dataset(fixtures.get_dataset()).episodes


def create_windows():
    features = np.random.default_rng(0).normal(size=(2, 60, 2, 3, 4)).astype(np.float16)
    return windows.WindowDataset(read_episodes()[:3], list(features), 2)


@pytest.mark.parametrize("thread_count", [0, 1, 3])
def test_prefetch_keeps_the_order_and_raises_a_readers_error(thread_count, monkeypatch):
    monkeypatch.setattr(prefetch, "BLOCK_SIZE", 4)
    sources = [range(100 * index, 100 * index + length) for index, length in enumerate([9, 0, 4, 8, 1, 3])]
    assert list(prefetch.chain_prefetched(map(iter, sources), thread_count)) == list(itertools.chain(*sources))
    with pytest.raises(ValueError, match="invalid literal"):
        list(prefetch.chain_prefetched([iter([1]), map(int, "12x")], thread_count))


@on_every_device
@pytest.mark.parametrize("fits_on_device", [False, True])
def test_batch_on_the_device_equals_the_host_batch(device, fits_on_device, monkeypatch):
    config = create_windows().create_network_config(create_iris_config("cvae_full", False, 1).architecture, [True] * 3)

    def sample_batch(name):
        rng = np.random.default_rng(1)
        batch = create_windows().get_batch(config, np.arange(0, 60, 7), 5, SAMPLING, rng, device=torch.device(name))
        return [tensor for tensors in batch for tensor in tensors]

    expected = sample_batch("cpu")
    monkeypatch.setattr(windows, "_fits_on_device", lambda *_: fits_on_device)
    monkeypatch.setattr(windows, "_UPLOAD_ROWS", 16)
    torch.testing.assert_close(sample_batch(device), [tensor.to(device) for tensor in expected])


@on_every_device
def test_batched_encoding_equals_encoding_one_row_at_a_time(device, monkeypatch):
    artifact = read_encoder(fixtures.get_knn_policy(), read_metadata(fixtures.get_knn_policy()).encoder)
    monkeypatch.setattr(device_runner, "BATCH_ROWS", 7)
    results = []
    for name, run in [
        ("torch f32", DeviceRunner(artifact, "cpu", False)),
        ("CUDA f32", DeviceRunner(artifact, device, False)),
    ]:
        monkeypatch.setattr(selection, "_get_factories", lambda _, name=name, run=run: {name: lambda: run})
        cache = FeatureCache(artifact, {"top": None})
        results.append(
            [cache.get_features(read_episodes()[:3], 8, 1), cache.get_augmented_features(read_episodes()[:3], 16, 2)]
        )
    for expected, actual in zip(*results, strict=True):
        assert actual.filename != expected.filename
        np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_calibration_keeps_the_other_runtimes_results(tmp_path):
    directory = shutil.copytree(fixtures.get_knn_policy(), tmp_path / "policy")
    local_runtime, other_name = ("CUDA", "OpenVINO int8") if torch.cuda.is_available() else ("OpenVINO", "CUDA bf16")
    result = PrecisionResult(relative_error_change=0.0123, cosine=0.99)
    read_metadata(directory).model_copy(update={"precision_results": {"encoder": {other_name: result}}}).save(directory)
    calibration.recalibrate_policy(directory, read_dataset(fixtures.get_dataset()))
    results = read_metadata(directory).precision_results["encoder"]
    assert results.pop(other_name) == result and {name.split()[0] for name in results} == {local_runtime}


@needs_cuda
def test_runner_accepts_a_synchronizing_module_on_cuda():
    class Synchronizing(torch.nn.Linear):
        def forward(self, values):
            return values * values.sum().item()

    inputs = np.arange(6, dtype=np.float32).reshape(3, 1, 2)
    runner = DeviceRunner(ModelArtifact("", lambda: Synchronizing(1, 1), inputs, inputs), "cuda", False)
    assert runner(inputs[1]).tolist() == [[10, 15]]
    runner = DeviceRunner(ModelArtifact("", torch.nn.ReLU, inputs, inputs), "cuda", False)
    assert runner(inputs[2]).tolist() == [[4, 5]]


@needs_cuda
@pytest.mark.parametrize("variant", ["l1", "diffusion", "cvae_full", "det_rgb", "vanilla_bc_full"])
def test_resumed_cuda_training_equals_training_on_a_cpu(variant, tmp_path, monkeypatch):
    config = (
        create_patch_config(variant, False) if variant in ("l1", "diffusion") else create_iris_config(variant, False, 1)
    )
    trainer_config = replace(config.trainer, steps=20, batch_size=8, validation_count=4)

    def fit_curve(name, cpu):
        AcceleratorState._reset_state(reset_partial_state=True)
        data = create_windows()
        torch.manual_seed(0)
        network = build_network(data.create_network_config(config.architecture, [True] * 3))
        data_module = ActionDataModule(network, data, data, SAMPLING)
        (tmp_path / name).mkdir(exist_ok=True)
        try:
            return (
                trainer.Trainer(Accelerator(cpu=cpu), network, data_module, trainer_config)
                .fit_model(tmp_path / name)[1]
                .curve
            )
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)

    def interrupt_training(directory, point):
        if point.step > 10:
            raise InterruptedError

    expected = fit_curve("cpu", cpu=True)
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(trainer.curves, "log_point", interrupt_training)
        fit_curve("cuda", cpu=False)
    np.testing.assert_allclose(fit_curve("cuda", cpu=False), expected, rtol=2e-3)


@needs_cuda
@pytest.mark.parametrize("preset", ["small", "reference"])
@pytest.mark.parametrize("family", ["knn_vinn", "patch_policy", "cvae_act"])
def test_policy_trained_on_cuda_predicts_the_same_on_a_cpu(family, preset, tmp_path, monkeypatch):
    encoder = fixtures.get_encoder("dinov2" if preset == "reference" and family != "cvae_act" else "resnet")
    options = {} if family == "knn_vinn" else {"steps": 100, "batch": 16}
    run_training(
        family, fixtures.get_dataset(), tmp_path / "policy", holdout=2, preset=preset, encoder=encoder, **options
    )

    def predict_chunks(runtime):
        policy = load_policy(tmp_path / "policy", reduced_precision=False)
        assert {backend.name for backend in policy.backends.values()} == {f"{runtime} f32"}
        return [
            policy.predict(observation).positions
            for _, observation in iterate_observations(policy.card, read_episodes()[-1], 4)
        ]

    actual = predict_chunks("CUDA")
    for module in (selection, search):
        monkeypatch.setattr(module, "has_cuda", lambda: False)
    np.testing.assert_allclose(actual, predict_chunks("OpenVINO"), atol=1e-4)


@needs_cuda
def test_flow_head_trained_on_cuda_beats_the_stay_still_baseline(tmp_path):
    run_training("patch_policy", fixtures.get_dataset(), tmp_path / "policy", holdout=2, steps=300)
    metrics = fixtures.call_command("eval", tmp_path / "policy", fixtures.get_dataset())
    assert "CUDA f32" in metrics["inference"] and metrics["chunk_l1"] < metrics["stay_still"]["chunk_l1"] / 2


@needs_cuda
@pytest.mark.parametrize("objective", ["infonce", "byol"])
def test_encoder_trains_on_cuda(objective, tmp_path, monkeypatch):
    compute_error = ContrastiveDataModule.compute_validation_error
    offsets = iter([300, 200, 100])  # Otherwise 4 steps may leave the initial encoder as the best.
    monkeypatch.setattr(
        ContrastiveDataModule, "compute_validation_error", lambda *arguments: compute_error(*arguments) + next(offsets)
    )
    run_training(
        "encoder",
        fixtures.get_dataset(),
        tmp_path / "encoder",
        encoder=fixtures.get_encoder(),
        objective=objective,
        steps=4,
        batch=4,
    )
    before, after = (load_backbone(source).state_dict() for source in (fixtures.get_encoder(), tmp_path / "encoder"))
    assert all(tensor.isfinite().all() for tensor in after.values())
    assert any(not torch.equal(before[name], after[name]) for name in before)
