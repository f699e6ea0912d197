"""The defaults of Patch Policy and kNN: keypoints that are learned from pixels, and a flow head."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from accelerate import Accelerator

import fixtures
from episode_io.dataset import Episode
from episode_io.read import read_dataset
from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_evaluation.evaluate import iterate_observations
from policy_models.load import load_policy
from policy_models.networks.build import build_network
from policy_training.data.small_images import cache_images
from policy_training.data.split import DatasetSplit
from policy_training.networks.data_module import ActionDataModule
from policy_training.networks.keypoint_learning import KeypointFeatures, _PixelDataModule
from policy_training.networks.presets import create_flow_config
from policy_training.networks.regularity import compute_regularity, compute_waypoints
from policy_training.networks.windows import SamplingConfig, WindowDataset
from policy_training.trainer.trainer import Trainer, TrainerConfig

FLOW_TRAINER = TrainerConfig(200, 16, 2e-3, uses_cosine_schedule=True, validation_count=1)


def train_policy(family, directory, *options):
    return fixtures.call_command("train", family, fixtures.get_dataset(), "--out", directory, "--holdout", 2, *options)


@pytest.fixture(scope="module")
def policy_directories(tmp_path_factory):
    directories = {family: tmp_path_factory.mktemp("flow") / "policy" for family in ("patch_policy", "knn_vinn")}
    for family, directory in directories.items():
        train_policy(
            family,
            directory,
            "--steps",
            120,
            "--batch",
            8,
            "--augment" if family == "patch_policy" else "--neighbours",
            2,
        )
    return directories


@pytest.fixture
def split():
    return DatasetSplit.from_dataset(read_dataset(fixtures.get_dataset()), 2)


@pytest.mark.parametrize("family", ["patch_policy", "knn_vinn"])
def test_default_policy_reads_the_goal_from_the_first_image(policy_directories, split, family):
    """At the first frame, every episode has the same state."""
    policy = load_policy(policy_directories[family])
    assert policy.card.encoder.pooling == "learned_keypoints"
    assert {backend.name for backend in policy.backends.values()} == {"OpenVINO f32"}
    for episode in split.held_out:
        policy.reset()
        chunk = policy.predict(next(iterate_observations(policy.card, episode))[1])
        expected = episode.action[:16]
        assert np.abs(chunk.positions[:16] - expected).mean() < 0.5 * np.abs(expected - episode.state[0]).mean()


def test_exported_encoder_gives_the_features_of_training(policy_directories, split):
    """Training resizes with OpenCV and rounds to uint8, and the exported encoder multiplies by a matrix."""
    policy = load_policy(policy_directories["patch_policy"])
    episode = split.held_out[0]
    encoder = policy.artifacts["encoder"].module.requires_grad_(False)
    expected = KeypointFeatures(encoder, split.cameras, 0).get_features([episode], 1)
    images = [policy.preprocess_images(observation) for _, observation in iterate_observations(policy.card, episode)]
    actual = np.array(list(map(policy.backends["encoder"].run, images)))
    assert np.abs(actual - expected).mean() < 0.1 * np.abs(expected).mean()


def test_added_episode_is_its_own_nearest_neighbor(policy_directories, split, tmp_path):
    directory = shutil.copytree(policy_directories["knn_vinn"], tmp_path / "policy")
    assert fixtures.call_command("bank", "add", directory, fixtures.get_dataset(), "--episode", 7)["episodes"] == 7
    policy = load_policy(directory)
    episode = split.held_out[1]
    images = {"top": episode.read_frame("top", 20)}
    policy.predict(Observation(images, episode.state[20], state_history=episode.state[20::-1]))
    assert policy.get_neighbors()[0].items() >= {"epi": 6, "frame": 20}.items()


def test_interrupted_head_training_resumes_with_the_same_keypoints(tmp_path, monkeypatch):
    run_step = Trainer.run_step
    steps = []

    def run_step_or_interrupt(trainer, step, progress):
        steps.append(step)
        if len(steps) == 7:
            raise OSError("interrupted")
        return run_step(trainer, step, progress)

    monkeypatch.setattr(Trainer, "run_step", run_step_or_interrupt)
    arguments = "patch_policy", tmp_path / "policy", "--steps", 4, "--batch", 4, "--augment", 0
    with pytest.raises(OSError, match="interrupted"):
        train_policy(*arguments)
    train_policy(*arguments)
    assert steps == [0, 1, 2, 3, 0, 1, 2, 2, 3] and [path.name for path in tmp_path.iterdir()] == ["policy"]


def test_shard_of_an_augmented_batch_equals_those_rows_of_the_whole(split):
    windows = WindowDataset(split.training, None, 2)
    config = windows.create_network_config(create_flow_config(split, FLOW_TRAINER).architecture, [True] * 3)
    images = cache_images(split.training, split.cameras, 2)
    data = _PixelDataModule(
        build_network(config), windows, images, compute_waypoints(split.training, config.state), 0.06
    )

    def get_tensors(shard):
        inputs, targets, waypoints = data.sample_batch(np.random.default_rng(1), 6, shard, 0)
        return [*inputs, *targets, waypoints]

    whole = get_tensors(np.s_[:])
    torch.testing.assert_close(get_tensors(np.s_[1::2]), [tensor[1::2] for tensor in whole])
    assert not (images == whole[0][0].numpy()).all(axis=(1, 2, 3, 4)).any()


def test_last_third_of_every_episode_is_sampled_three_times_as_often(split):
    windows = WindowDataset([split.training[0], Episode(1, 20, np.zeros((10, 3)), np.zeros((10, 3)))], None, 1)
    rows = windows.sample_rows(np.random.default_rng(0), 86_000, create_flow_config(split, FLOW_TRAINER).sampling)
    assert np.bincount(rows) == pytest.approx(np.repeat([1000, 3000, 1000, 3000], [26, 14, 6, 4]), rel=0.15)


@pytest.mark.parametrize(("variation", "expected"), [(0.0, 1), (1.0, 0)])
def test_regularity_is_whether_the_state_predicts_the_actions(split, variation, expected):
    rng = np.random.default_rng(0)
    states = np.linspace(0, 1, 60)[:, None] + rng.normal(0, 0.01, (20, 1, 2))
    episodes = [Episode(0, 10, x, x + np.sin(6 * x) + 3 * variation * rng.normal(size=2)) for x in states]
    windows = WindowDataset(episodes, None, 1)
    config = windows.create_network_config(create_flow_config(split, FLOW_TRAINER).architecture, [True] * 2)
    assert compute_regularity(windows, config) == expected


def test_state_noise_keeps_the_absolute_targets(split):
    windows = WindowDataset(split.training, None, 1)
    config = windows.create_network_config(create_flow_config(split, FLOW_TRAINER).architecture, [True, True, False])

    def get_states_and_targets(sampling):
        inputs, targets = windows.get_batch(config, np.arange(20), sampling=sampling)
        states = config.state.denormalize_values(inputs.state.numpy())
        return states, config.action.denormalize_values(targets.actions.numpy()) + states * config.relative

    states, targets = get_states_and_targets(None)
    noisy_states, noisy_targets = get_states_and_targets(SamplingConfig(state_noise=0.3))
    assert np.abs(noisy_states - states).mean() > 0.005
    assert noisy_targets == pytest.approx(targets, abs=1e-5)


def test_noise_is_held_for_consecutive_chunks_and_repeats_after_a_reset(policy_directories):
    policy = load_policy(policy_directories["patch_policy"])

    def predict_chunks(start):
        policy.reset()
        inputs = {"top": fixtures.create_image()}, fixtures.get_joint_positions(0)
        return np.array([policy.predict(Observation(*inputs, start + x * 10**8)).positions for x in (0, 1, 3, 4, 5)])

    chunks = predict_chunks(fixtures.T0)
    assert np.diff(chunks, axis=0).any(axis=(1, 2)).tolist() == [False, True, False, False]
    assert (predict_chunks(fixtures.T0 + 12345) == chunks).all()


@pytest.mark.parametrize(("fps", "frame_count", "stride"), [(10, 120, 1), (30, 300, 3), (80, 140, 2)])
def test_knots_are_at_10_hz_unless_episodes_are_short(split, fps, frame_count, stride):
    episodes = [Episode(0, fps, np.zeros((frame_count, 3)), np.zeros((frame_count, 3)))]
    split = replace(split, dataset=replace(split.dataset, fps=fps), training=episodes)
    config = create_flow_config(split, replace(FLOW_TRAINER, minutes=10))
    assert config.architecture.knot_stride == stride
    assert config.encoder.trainer.minutes + config.trainer.minutes == pytest.approx(10)


def test_head_selects_one_of_two_demonstrated_modes(split, tmp_path):
    """From one state, three demonstrations go left and two go right. Their mean, 0.2, is neither."""
    episodes = [
        Episode(index, 10, np.zeros((30, 1), np.float32), np.full((30, 1), target, np.float32))
        for index, target in enumerate([1, 1, 1, -1, -1])
    ]
    config = create_flow_config(split, FLOW_TRAINER)
    windows = WindowDataset(episodes, None, 1)
    architecture = config.architecture.model_copy(update={"width": 64})
    torch.manual_seed(0)
    network = build_network(windows.create_network_config(architecture, [True]))
    windows.initialize_network(network)
    data = ActionDataModule(network, windows, None, config.sampling)
    network, _ = Trainer(Accelerator(cpu=True), network, data, FLOW_TRAINER).fit_model(tmp_path)
    outputs = network.predict(windows.get_batch(network.config, np.array([0]))[0]).numpy()
    assert network.config.action.denormalize_values(outputs) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("option", [("--preset", "reference"), ("--encoder", "any")])
def test_options_of_learned_keypoints_are_refused_with_a_pretrained_encoder(option, tmp_path):
    with pytest.raises(UnderstudyError, match="--head flow"):
        train_policy("patch_policy", tmp_path, "--head=flow", *option)
    with pytest.raises(UnderstudyError, match="takes none of --steps"):
        train_policy("knn_vinn", tmp_path, "--steps=5", *option)
