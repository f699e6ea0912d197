"""Editing, importing and exporting a bank."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import fixtures
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from fixtures import create_image, create_robot, get_encoder, get_joint_positions
from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_evaluation.evaluate import evaluate_policies
from policy_models.knn.bank import Bank
from policy_models.knn.npz import export_bank, import_bank
from policy_models.knn.policy import KnnPolicy
from policy_models.metadata import read_metadata
from policy_training.calibration import recalibrate_policy
from policy_training.data.split import DatasetSplit
from policy_training.knn.bank_edits import add_episodes, change_settings, filter_bank, remove_episodes

WRONG_ENCODER = "not the encoder that the bank was built with"


@pytest.fixture(scope="module")
def dataset():
    return read_dataset(fixtures.get_dataset())


@pytest.fixture
def exported_paths(reference_policy, tmp_path):
    """An exported bank, and a copy without its probe."""
    path = tmp_path / "exported/bank.npz"
    export_bank(reference_policy, path.parent)
    np.savez(tmp_path / "no_probe.npz", **{key: array for key, array in np.load(path).items() if key != "probe"})
    return path, tmp_path / "no_probe.npz"


def predict_positions(directory, goal=0.5):
    """The chunk after half a second of the demonstration with that goal."""
    policy = KnnPolicy(directory, reduced_precision=False)
    for time in np.arange(11) / 20:
        chunk = policy.predict(Observation({"top": create_image(goal, time)}, get_joint_positions(time, goal)))
    return chunk.positions


def write_npz(path, **overrides):
    """A VPI bank with only the required arrays."""
    actions = np.array([1, 1.001, 1.002, 1.002, 2, 0, 3, 3, 3, 4], np.float32)[:, None].repeat(3, axis=1)
    keys = np.random.default_rng(0).normal(size=(10, 32)).astype(np.float32)
    np.savez(path, **{"emb": keys, "act": actions, "epi": np.array([7] * 8 + [2] * 2)} | overrides)
    return path


def test_added_demonstration_is_followed_and_is_the_only_one_encoded(tmp_path, decoded_indices):
    directory = shutil.copytree(fixtures.get_knn_policy(), tmp_path / "policy")
    dataset_directory = shutil.copytree(fixtures.get_dataset(), tmp_path / "data")
    convert_sources([fixtures.write_bag(tmp_path / "new", goal=-0.84)], create_robot(), dataset_directory)
    dataset = read_dataset(dataset_directory)
    before = predict_positions(directory, -0.84)
    expected = np.array([get_joint_positions(0.55 + step / 20, -0.84) for step in range(24)])
    decoded_indices.clear()
    assert add_episodes(directory, dataset)["added"] == decoded_indices == [8]
    assert np.abs(predict_positions(directory, -0.84) - expected).mean() < np.abs(before - expected).mean() / 2
    assert not add_episodes(directory, dataset)["added"]
    assert fixtures.call_command("bank", "remove", directory, 6)["removed"] == ["data, episode 8"]
    assert predict_positions(directory, -0.84) == pytest.approx(before, abs=1e-6)
    assert evaluate_policies([directory], dataset)["episodes"] == [6, 7]
    with pytest.raises(UnderstudyError, match="empty"):
        remove_episodes(directory, list(range(6)))


def test_one_simulated_demonstration_marks_the_policy_as_simulated(reference_policy, tmp_path):
    directory = shutil.copytree(reference_policy, tmp_path / "policy")
    bag = fixtures.write_bag(tmp_path / "new", goal=0.1, seconds=0.3, namespace="/sim")
    convert_sources([bag], create_robot(), tmp_path / "data")
    add_episodes(directory, read_dataset(tmp_path / "data"))
    assert read_metadata(directory).is_simulated


@pytest.mark.parametrize(("keep_ends", "expected_rows"), [(False, [3, 4, 7, 8, 9]), (True, [0, 3, 4, 6, 7, 8, 9])])
def test_filter_drops_idle_and_glitch_rows(tmp_path, keep_ends, expected_rows):
    import_bank(write_npz(tmp_path / "b.npz"), get_encoder(), create_robot(), tmp_path / "full")
    filter_bank(tmp_path / "full", tmp_path / "filtered", 3e-3, keep_ends, 2, False)
    full, filtered = (Bank.load(tmp_path / name, read_metadata(tmp_path / name)) for name in ("full", "filtered"))
    assert (filtered.keys == full.keys[expected_rows]).all()
    assert (filtered.actions[filtered.frames] == full.actions[expected_rows]).all()
    window = filtered.get_action_windows(np.array([expected_rows.index(3)]), 4, relative=False)
    assert window[0, :, 0] == pytest.approx([1.002, 2, 3, 3])


def test_looping_policy_advances_only_with_loop_break(reference_policy, dataset, tmp_path):
    directory = shutil.copytree(reference_policy, tmp_path / "policy")
    episode = dataset.episodes[2]
    repeated, other = (Observation({"top": episode.read_frame("top", row)}, episode.state[row]) for row in (3, 30))

    def predict_first_actions():
        policy = KnnPolicy(directory, reduced_precision=False)
        return np.array(
            [policy.predict(observation).positions[0] for observation in [repeated] * 8 + [other, repeated]]
        )

    default_actions = predict_first_actions()
    change_settings(directory, loop_break=True)
    actions = predict_first_actions()
    assert (default_actions[:8] == default_actions[0]).all()
    assert (actions[[0, 4, 8, 9]] == default_actions[[0, 4, 8, 9]]).all()
    assert actions[5:8] == pytest.approx(episode.action[[7, 11, 15]])


@pytest.mark.parametrize("architecture", ["dinov2", "dinov3"])
def test_exported_bank_imports_as_the_same_policy(reference_policy, dataset, tmp_path, architecture):
    directory = reference_policy
    if architecture == "dinov3":
        directory = fixtures.get_knn_policy(is_reference=True, reduced_precision=False, encoder=get_encoder("dinov3"))
    result = export_bank(directory, tmp_path / "exported")
    with np.load(result["bank"]) as arrays:
        assert arrays["emb"].shape == (240, 32) and (arrays["act"][40:80] == dataset.episodes[1].action).all()
        assert (arrays["epi"][45], arrays["fi"][45]) == (1, 5)
    import_bank(tmp_path / "exported/bank.npz", result["encoder"], create_robot(), tmp_path / "imported")
    assert predict_positions(tmp_path / "imported") == pytest.approx(predict_positions(directory), abs=1e-5)
    assert evaluate_policies([tmp_path / "imported"], dataset, reduced_precision=False)["episodes"] == [6, 7]


def test_import_refuses_another_encoder(exported_paths, dataset, tmp_path):
    probed_path, unprobed_path = exported_paths
    samples = DatasetSplit.from_dataset(replace(dataset, episodes=dataset.episodes[:2]), 0).sample_images()
    for path, options in (probed_path, {}), (unprobed_path, {"samples": samples}):
        with pytest.raises(UnderstudyError, match=WRONG_ENCODER):
            import_bank(path, get_encoder(seed=1), create_robot(), tmp_path / "policy", **options)
    assert (
        import_bank(unprobed_path, get_encoder(), create_robot(), tmp_path / "policy", samples=samples)["episodes"] == 6
    )


def test_bank_without_a_probe_drives_a_real_robot_only_after_calibration(exported_paths, dataset, tmp_path):
    dataset = replace(dataset, episodes=dataset.episodes[:2])
    for name, encoder in ("correct", get_encoder()), ("wrong", get_encoder(seed=1)):
        import_bank(exported_paths[1], encoder, create_robot(), tmp_path / name)
        errors = read_metadata(tmp_path / name).check_compatibility(create_robot(), is_simulated=False)
        assert "not been verified" in errors[0]
    with pytest.raises(UnderstudyError, match=WRONG_ENCODER):
        recalibrate_policy(tmp_path / "wrong", dataset)
    recalibrate_policy(tmp_path / "correct", dataset)
    metadata = read_metadata(tmp_path / "correct")
    assert metadata.has_anomaly_detector and not metadata.check_compatibility(create_robot(), is_simulated=False)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"emb": np.ones((10, 768))}, "a row has 768"),
        ({"act": np.ones((10, 26))}, "26 joints"),
        ({"act": np.full((10, 3), np.nan)}, "finite"),
        ({"epi": np.arange(10) % 2}, "contiguous"),
        ({"epi": np.arange(9)}, "as many rows as emb"),
        ({"epi": np.array([{}] * 10)}, "plain arrays"),
    ],
)
def test_import_refuses_an_invalid_bank_with_the_reason(tmp_path, overrides, message):
    with pytest.raises(UnderstudyError, match=message):
        import_bank(write_npz(tmp_path / "b.npz", **overrides), get_encoder(), create_robot(), tmp_path / "policy")
