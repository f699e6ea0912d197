"""Training and inference of Patch Policy and the IRIS networks."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from accelerate import Accelerator

import fixtures
from episode_io.dataset import concatenate_states
from episode_io.media.video import VideoWriter, read_video
from episode_io.read import read_dataset
from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_core.sensors.images import preprocess_image
from policy_evaluation.evaluate import evaluate_policies
from policy_models.arrays import read_arrays
from policy_models.backends.eager import run_eagerly
from policy_models.encoders.model import Encoder, load_backbone
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from policy_models.networks.build import build_network
from policy_models.networks.config import NetworkConfig
from policy_models.normalizer import Normalizer
from policy_training.networks.data_module import ActionDataModule
from policy_training.networks.presets import create_iris_config, create_patch_config
from policy_training.networks.windows import SamplingConfig, WindowDataset
from policy_training.trainer import trainer

PATCH_HEADS = ["l1", "diffusion"]
IRIS_VARIANTS = [f"{name}_{inputs}" for name in ("cvae", "det", "vanilla_bc") for inputs in ("rgb", "visual", "full")]
GOALS = [-0.6, -0.4, -0.2, 0.2, 0.4, 0.6, -0.5, 0.5]


@pytest.fixture(scope="module")
def episodes():
    return read_dataset(fixtures.get_dataset()).episodes


@pytest.fixture
def training_windows(episodes):
    return create_windows(episodes[:6])


def create_windows(episodes):
    """The features are the goal and the time."""
    features = [[GOALS[episode.index], frame / 40] for episode in episodes for frame in range(40)]
    return WindowDataset(episodes, [np.array(features, np.float16).reshape(-1, 1, 1, 2)], 1)


def create_config(variant, is_reference=False):
    if variant in PATCH_HEADS:
        return create_patch_config(variant, is_reference)
    return create_iris_config(variant, is_reference, 100)


def fit_network(network, windows, trainer_config, directory):
    data = ActionDataModule(network, windows, None, SamplingConfig())
    return trainer.Trainer(Accelerator(cpu=True), network, data, trainer_config).fit_model(directory)


def replace_network_backend(policy, run):
    policy.backends["network"] = replace(policy.backends["network"], run=run)


@pytest.mark.parametrize("variant", PATCH_HEADS + IRIS_VARIANTS)
def test_variant_learns_a_small_task(variant, episodes, training_windows, tmp_path):
    config = create_config(variant)
    architecture = config.architecture.model_copy(update={"width": 32, "feed_forward": 32, "layers": 1})
    torch.manual_seed(0)
    network = build_network(training_windows.create_network_config(architecture, [True] * 3))
    network.feature_mean[:], network.feature_scale[:] = training_windows.feature_statistics
    trainer_config = replace(config.trainer, steps=130, batch_size=16, learning_rate=1e-2, validation_count=1)
    best_network, _ = fit_network(network, training_windows, trainer_config, tmp_path)
    held_out = create_windows(episodes[6:])
    inputs, targets = held_out.get_batch(network.config, np.arange(len(held_out)))
    expected = targets.actions[targets.is_valid]
    assert (best_network.predict(inputs)[targets.is_valid] - expected).abs().mean() < 0.35 * expected.abs().mean()


def test_reference_patch_policy_has_the_published_size():
    identity = Normalizer(mean=[0] * 7, scale=[1] * 7)
    config = NetworkConfig(
        architecture=create_config("l1", is_reference=True).architecture,
        feature_shape=(2, 256, 384),
        relative=[True] * 7,
        state=identity,
        action=identity,
    )
    assert sum(parameter.numel() for parameter in build_network(config).parameters()) == pytest.approx(26.8e6, rel=0.05)


@pytest.mark.parametrize("variant", IRIS_VARIANTS)
def test_iris_variant_depends_only_on_the_inputs_in_its_name(variant, training_windows):
    network = build_network(training_windows.create_network_config(create_config(variant).architecture, [True] * 3))
    inputs, _ = training_windows.get_batch(network.eval().config, np.array([10]))
    is_used = [
        not torch.equal(network.predict(inputs._replace(**{name: value + 1})), network.predict(inputs))
        for name, value in inputs._asdict().items()
    ]
    assert is_used == [True, not variant.endswith("rgb"), variant.endswith("full")]


def test_vanilla_bc_moves_from_the_state_to_its_last_step_at_a_constant_velocity(training_windows):
    config = training_windows.create_network_config(create_config("vanilla_bc_full").architecture, [True, True, False])
    outputs = build_network(config).predict(training_windows.get_batch(config, np.array([10]))[0])
    chunk = config.action.denormalize_values(outputs[0].detach().numpy())
    assert chunk == pytest.approx(np.linspace([0, 0, chunk[-1, 2]], chunk[-1], 16)[1:], abs=1e-5)


def test_window_does_not_cross_an_episode_boundary(episodes, training_windows):
    config = training_windows.create_network_config(create_config("cvae_full").architecture, [False] * 3)
    inputs, targets = training_windows.get_batch(config, np.array([37, 42]))
    assert targets.is_valid.sum(dim=1).tolist() == [3, 15]
    actions = config.action.denormalize_values(targets.actions[0].numpy())
    assert actions == pytest.approx(episodes[0].action[[37, 38] + [39] * 13], abs=1e-6)
    assert (40 * inputs.features[1, :, 0, 0, 1]).round().tolist() == [0, 0, 0, 0, 0, 0, 1, 2]
    assert inputs.goal[:, 0].float().numpy() == pytest.approx(np.array([[-0.6, 39 / 40], [-0.4, 39 / 40]]), abs=1e-3)


def test_statistics_come_only_from_the_training_episodes(episodes):
    metadata = read_metadata(fixtures.get_network_policy("cvae_full"))
    assert metadata.trained_on == [episode.fingerprint for episode in episodes[:6]]
    assert metadata.network.state.scale == pytest.approx(concatenate_states(episodes[:6]).std(axis=0), rel=1e-4)


@pytest.mark.parametrize("family", ["cvae_full", "patch_policy"])
def test_trained_policy_beats_the_stay_still_baseline_on_an_optimized_backend(family):
    directory = fixtures.get_network_policy(family)
    metrics = evaluate_policies([directory], read_dataset(fixtures.get_dataset()))
    assert metrics["chunk_l1"] < metrics["stay_still"]["chunk_l1"] / 2
    assert "torch" not in metrics["inference"]
    assert (directory / "training/loss.png").is_file() and list(directory.glob("training/events.*"))


def test_offsets_apply_to_the_observed_state_except_for_a_gripper():
    policy = load_policy(fixtures.get_network_policy("patch_policy"))
    assert policy.card.network.relative == [True, True, False]
    replace_network_backend(policy, lambda _: np.zeros(150))
    state = fixtures.get_joint_positions(0.5)
    first, second = (policy.predict(Observation({"top": fixtures.create_image()}, state + x)) for x in (0, 0.01))
    assert second.positions - first.positions == pytest.approx(np.tile([0.01, 0.01, 0], (50, 1)))


def test_history_is_resampled_to_the_training_rate():
    policy = load_policy(fixtures.get_network_policy("cvae_full"))
    image = fixtures.create_image()
    packed_inputs = []
    replace_network_backend(policy, lambda packed: packed_inputs.append(packed) or np.zeros(45))
    for step in range(13):
        stamp = fixtures.T0 + step * fixtures.SECOND // 12
        policy.predict(Observation({"top": image}, np.full(3, step / 120), stamp, goal=image))
    states = policy.card.network.state.denormalize_values(packed_inputs[-1][-24:].reshape(8, 3))
    assert states[:, 0] == pytest.approx(0.1 - np.arange(7, -1, -1) / 200, abs=1e-5)
    with pytest.raises(UnderstudyError, match="needs a goal image"):
        policy.predict(Observation({"top": image}, np.zeros(3)))


# All runs, and torchrun's workers, are forked from one interpreter, so that the libraries are imported once.
FORKED_RUNS = """
import multiprocessing, pathlib, signal, sys, unittest.mock
import matplotlib.figure, tensorboardX, torch._dynamo, torch.distributed.run
import policy_training.networks.train_network
from policy_core.cli.main import main
from policy_training.trainer import trainer

_, parent, port, *command = sys.argv

def start_process(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    return process

def start_run(name):
    sys.argv = [*command, f"{parent}/{name}"]
    return start_process(main)

uninterrupted = start_run("uninterrupted")
save_checkpoint = trainer.save_checkpoint

def save_and_kill(path, state, *arguments):
    save_checkpoint(path, state, *arguments)
    if state.step > 10:
        signal.raise_signal(signal.SIGKILL)

with unittest.mock.patch.object(trainer, "save_checkpoint", save_and_kill):
    killed = start_run("killed")
killed.join()
assert killed.exitcode == -signal.SIGKILL and not pathlib.Path(parent, "killed").exists()
resumed = start_run("killed")
options = f"--nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port} --start-method=fork --run-path".split()
distributed = start_process(torch.distributed.run.main, [*options, *command, f"{parent}/distributed"])
for process in uninterrupted, resumed, distributed:
    process.join()
    assert process.exitcode == 0
"""


def test_distributed_and_resumed_runs_equal_an_uninterrupted_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = ["--no-images", "--steps", "100", "--batch", "8", "--learning-rate", "1e-4", "--out"]
    command = [shutil.which("understudy"), "train", "cvae_act", fixtures.get_dataset(), *options]
    process = subprocess.run(
        [sys.executable, "-c", FORKED_RUNS, tmp_path, str(port), *command],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0 and "Resuming at step" in process.stderr, process.stderr
    uninterrupted, resumed, distributed = (
        read_arrays(tmp_path / name / "network_samples.safetensors")["expected"]
        for name in ("uninterrupted", "killed", "distributed")
    )
    assert (resumed == uninterrupted).all() and distributed == pytest.approx(uninterrupted, abs=1e-3)
    assert not list(tmp_path.glob("*.training-*"))


def test_training_with_a_time_budget_ends_on_time(training_windows, tmp_path, monkeypatch):
    clock = itertools.count(0.0, 2.0)
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    config = create_config("vanilla_bc_rgb")
    network = build_network(training_windows.create_network_config(config.architecture, [True] * 3))
    _, state = fit_network(network, training_windows, replace(config.trainer, minutes=1), tmp_path)
    assert (state.step, state.elapsed_seconds, state.curve[-1].step) == (30, 60, 30)


def test_dither_halves_the_feature_distance_between_a_live_and_an_encoded_frame(tmp_path):
    """On a textureless surface, where the codec's artifacts dominate the features."""
    gradient = np.linspace(0, 25, 480)[:, None, None] + np.linspace(0, 15, 640)[:, None]
    live_image = (gradient + (190, 175, 145)).astype(np.uint8)
    video = VideoWriter(tmp_path / "video.mp4", 20)
    video.write(live_image)
    video.close()
    images = np.array([preprocess_image(live_image), preprocess_image(*read_video(tmp_path / "video.mp4", 0, 20, 1))])
    config = create_config("l1").encoder
    backbone = load_backbone(config.source, depth_fraction=config.depth_fraction)

    def compute_distance(dither_std):
        features = run_eagerly(Encoder(backbone, "grid", config.grid_size, dither_std), images)
        return np.linalg.norm(features[0] - features[1])

    assert compute_distance(config.dither_std) < compute_distance(0) / 2
