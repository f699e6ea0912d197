"""Which episodes are trained on, validated on, reported and encoded, and what calibration does with them."""

import itertools
import shutil
from dataclasses import replace

import numpy as np

import fixtures
from episode_io.dataset import Stream
from episode_io.editing.edit import EditOptions, edit_datasets
from episode_io.media.video import VideoWriter
from episode_io.read import read_dataset
from policy_evaluation.evaluate import select_held_out_episodes
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from policy_training import calibration
from policy_training.data.feature_cache import FeatureCache
from policy_training.data.split import DatasetSplit


def create_dataset(episode_count):
    dataset = read_dataset(fixtures.get_dataset())
    first = dataset.episodes[0]
    episodes = [replace(first, index=index, state=first.state + index) for index in range(episode_count)]
    return replace(dataset, episodes=episodes)


def create_cache(policy_directory, reduced_precision):
    encoder = read_metadata(policy_directory).encoder
    return FeatureCache.from_policy(policy_directory, encoder, {"top": None}, reduced_precision)


def test_appended_episode_is_trained_on_and_frees_no_held_out_one():
    dataset = create_dataset(111)
    previous_held_out = set()
    for count in range(3, 112):
        split = DatasetSplit.from_dataset(replace(dataset, episodes=dataset.episodes[:count]), None).split_validation()
        held_out = {episode.index for episode in split.held_out}
        assert previous_held_out <= held_out and len(held_out) == max(count // 10, 1)
        assert split.training[-1].index == count - 1
        previous_held_out = held_out


def test_validation_episodes_are_neither_trained_on_nor_reported():
    dataset = create_dataset(50)
    split = DatasetSplit.from_dataset(dataset, 5).split_validation()
    assert (len(split.training), len(split.validation)) == (43, 2)
    metadata = split.create_metadata("other", "small", chunk_steps=1)
    reported = select_held_out_episodes(dataset.root, metadata, dataset)
    assert [episode.index for episode in reported] == [45, 46, 47, 48, 49]


def test_calibration_reads_no_held_out_image(tmp_path):
    dataset_directory = shutil.copytree(fixtures.get_dataset(), tmp_path / "data")
    for episode in read_dataset(dataset_directory).episodes[6:]:
        episode.frame_readers[Stream("top")].files[0].write_text("no video")
    directory = shutil.copytree(fixtures.get_knn_policy(), tmp_path / "policy")
    calibration.recalibrate_policy(directory, read_dataset(dataset_directory))
    expected_backends = read_metadata(fixtures.get_knn_policy()).precision_results["encoder"].keys()
    assert read_metadata(directory).precision_results["encoder"].keys() == expected_backends != set()


def test_calibration_rejects_a_precision_that_increases_the_error(tmp_path, monkeypatch):
    """This int8 backend matches fp32 on the stored samples, and is constant on the validation frames."""
    directory = shutil.copytree(fixtures.get_knn_policy(), tmp_path / "policy")
    create_backends = calibration.create_backends

    def create_faulty_backends(artifact, names):
        for backend in create_backends(artifact, names):
            yield replace(backend, run=lambda _: artifact.expected_outputs[0]) if "int8" in backend.name else backend

    monkeypatch.setattr(calibration, "create_backends", create_faulty_backends)
    calibration.recalibrate_policy(directory, read_dataset(fixtures.get_dataset()))
    policy = load_policy(directory)
    assert policy.backends["encoder"].name != "OpenVINO int8"
    assert "int8 changes the validation error by" in policy.backend_description


def test_calibration_rejects_a_precision_that_lowers_the_error(tmp_path, monkeypatch):
    directory = shutil.copytree(fixtures.get_knn_policy(), tmp_path / "policy")
    errors = itertools.chain([57.0], itertools.repeat(41.5))
    monkeypatch.setattr(calibration.EvaluationResult, "compute_l1", lambda _: {"chunk_l1": next(errors)})
    assert (
        "int8 changes the validation error by 27.2%"
        in calibration.recalibrate_policy(directory, read_dataset(fixtures.get_dataset()))["inference"]
    )
    assert load_policy(directory).backends["encoder"].name == "OpenVINO f32"


def test_recorded_frames_are_never_cached_in_int8():
    cache = create_cache(fixtures.get_knn_policy(), reduced_precision=True)
    assert "OpenVINO int8" in read_metadata(fixtures.get_knn_policy()).precision_results["encoder"]
    assert "int8" not in str(cache.backend)


def test_cache_encodes_only_new_and_trimmed_episodes(tmp_path, decoded_indices):
    cache = create_cache(fixtures.get_knn_policy(), reduced_precision=False)
    before = np.array(cache.get_augmented_features(read_dataset(fixtures.get_dataset()).episodes[:3], 20, 1))
    edit_datasets([fixtures.get_dataset()], tmp_path / "data", EditOptions(keep=["1-3"], split=["2:20"]))
    decoded_indices.clear()
    after = cache.get_augmented_features(read_dataset(tmp_path / "data").episodes, 20, 1)
    assert decoded_indices == [1, 2, 3] and len(after) == 6 and (after[:2] == before[2:4]).all()


def test_cache_is_reused_until_the_video_changes(tmp_path):
    directory = fixtures.get_knn_policy()
    episodes = read_dataset(shutil.copytree(fixtures.get_dataset(), tmp_path / "data")).episodes[:1]
    first, repeated, augmented = (create_cache(directory, True).get_features(episodes, 4, index) for index in (0, 0, 1))
    assert first.filename == repeated.filename and not np.allclose(first, augmented, atol=0.01)
    video = VideoWriter(episodes[0].frame_readers[Stream("top")].files[0], 20)
    for _ in range(40):
        video.write(fixtures.create_image(0.9))
    video.close()
    assert not np.allclose(create_cache(directory, True).get_features(episodes, 4), first, atol=0.01)
