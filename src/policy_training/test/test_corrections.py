"""Learning from an operator's corrections, and estimating progress."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from episode_io.read import read_dataset
from fixtures import JOINTS, SECOND, T0
from policy_core.errors import UnderstudyError
from policy_evaluation.evaluate import iterate_observations
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from policy_training.data.split import DatasetSplit
from policy_training.networks.windows import SamplingConfig, WindowDataset


def write_rollout(path):
    """A policy moves the gripper down for 1 s. An operator then moves it up, where no demonstration goes."""
    with BagWriter(path) as bag:
        for index in range(50):
            stamp = T0 + index * SECOND // 20
            if index in (0, 20):
                bag.write_marker("/smoother/source", "operator" if index else "policy", stamp)
            positions = np.array([0.2, 0.2, 0.5 + abs(index - 20) / 40])
            bag.write_joint_state("/arm/state", stamp, JOINTS[:2], positions[:2])
            bag.write_joint_state("/hand/state", stamp, JOINTS[2:], positions[2:])
            bag.write_image("/top/image", stamp, fixtures.create_image(0.0, 1.0))
    return path


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corrections")
    shutil.copytree(fixtures.get_dataset(), directory / "dataset")
    bag = write_rollout(directory / "bag")
    fixtures.call_command("convert", bag, "--robot", fixtures.write_robot_file(), "--out", directory / "dataset")
    return directory / "dataset"


def test_correction_is_trained_on_and_is_a_quarter_of_a_batch(dataset):
    split = DatasetSplit.from_dataset(read_dataset(dataset), 2)
    assert [episode.index for episode in split.held_out] == [6, 7]
    correction = split.training[-1]
    assert correction.is_correction and (np.diff(correction.action[:-1, 2]) > 0).all()
    windows = WindowDataset(split.training, None, 1)
    rows = windows.sample_rows(np.random.default_rng(0), 10_000, SamplingConfig())
    share = len(correction) / len(windows)
    assert (rows >= len(windows) - len(correction)).mean() == pytest.approx(0.25 + 0.75 * share, abs=0.02)


@pytest.mark.parametrize("family", ["patch_policy", "cvae_act"])
def test_continued_network_learns_the_correction_and_keeps_the_demonstrations(family, dataset, tmp_path):
    directory = tmp_path / "policy"
    options = "--out", directory, "--batch", 8, "--augment", 0, "--precision", "fp32"
    fixtures.call_command("train", family, fixtures.get_dataset(), "--holdout", 2, "--steps", 80, *options)
    original = read_metadata(directory)
    split = DatasetSplit.from_policy(original, read_dataset(dataset))

    def compute_errors():
        policy = load_policy(directory)
        errors = []
        for episode in split.training[-1], split.training[0]:
            policy.reset()
            observations = [item for item in iterate_observations(policy.card, episode, 4) if item[0] < 16]
            errors.append(
                np.mean([np.abs(policy.predict(x).positions[10] - episode.action[i + 10]) for i, x in observations])
            )
        return errors

    previous_errors = compute_errors()
    arguments = "train", family, dataset, "--from", directory, "--steps", 150, *options
    with pytest.raises(UnderstudyError, match="pass --overwrite"):
        fixtures.call_command(*arguments)
    assert fixtures.call_command(*arguments, "--overwrite").items() >= {"corrections": 1, "new_episodes": 1}.items()
    errors = compute_errors()
    assert errors[0] < previous_errors[0] / 3 and errors[1] < 0.05  # Staying still has an error of 0.17.
    metadata = read_metadata(directory)
    assert metadata.held_out == original.held_out
    assert (metadata.encoder == original.encoder) == (family == "cvae_act")


def test_bank_has_no_row_that_would_stop_where_the_operator_handed_back(dataset, tmp_path):
    directory = shutil.copytree(fixtures.get_knn_policy(), tmp_path / "policy")
    fixtures.call_command("bank", "add", directory, dataset)
    bank = load_policy(directory).bank
    rows = np.flatnonzero(bank.episodes[bank.frames] == bank.episodes[-1])
    assert len(rows) > 5 and (np.diff(bank.get_action_windows(rows, 9, relative=False)[..., 2]) > 0).all()


def test_continuation_refuses_another_family_or_dataset(dataset, tmp_path):
    directory = fixtures.get_knn_policy()
    for family in "knn_vinn", "patch_policy":
        with pytest.raises(UnderstudyError, match="bank add"):
            fixtures.call_command("train", family, dataset, "--from", directory, "--out", tmp_path / "policy")
    data = read_dataset(dataset)
    with pytest.raises(UnderstudyError, match="would forget"):
        DatasetSplit.from_policy(read_metadata(directory), replace(data, episodes=data.episodes[-1:]))


def test_progress_of_a_held_out_episode_follows_its_time():
    policy = load_policy(fixtures.get_knn_policy())
    episode = read_dataset(fixtures.get_dataset()).episodes[-1]
    actual = [policy.predict(observation).progress for _, observation in iterate_observations(policy.card, episode, 4)]
    expected = [(frame / 39, (39 - frame) / 20) for frame in range(0, 40, 4)]
    assert np.abs(np.subtract(actual, expected)).mean(axis=0) == pytest.approx([0, 0], abs=0.15)
