"""Datasets and policies that a release wrote, with the values that it computed from them. Never change an archive.

`v1.tar.xz` has the default policy of each family. `v1-variants.tar.xz` has the other architectures, the `reference`
presets at reduced widths, a fine-tuned encoder, an exported and an imported bank, and datasets with depth and masks.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fixtures
from episode_io.dataset import Stream
from episode_io.media.masks import read_mask
from episode_io.read import read_dataset
from policy_core.chunk import Observation
from policy_evaluation.evaluate import evaluate_policies
from policy_models.backends.eager import run_eagerly
from policy_models.encoders.model import Encoder, load_backbone
from policy_models.knn.npz import import_bank
from policy_models.load import load_policy
from policy_models.metadata import read_metadata

ARCHIVE_DIRECTORY = Path(fixtures.__file__).parent / "formats"
VARIANTS = [
    "cvae_reference",
    "det_visual",
    "knn_imported",
    "knn_reference",
    "patch_diffusion",
    "patch_reference",
    "vanilla_bc_reference",
]


def unpack_archive(name, tmp_path_factory):
    directory = tmp_path_factory.mktemp(name)
    shutil.unpack_archive(ARCHIVE_DIRECTORY / f"{name}.tar.xz", directory, filter="data")
    return directory


@pytest.fixture(scope="module")
def defaults_directory(tmp_path_factory):
    return unpack_archive("v1", tmp_path_factory)


@pytest.fixture(scope="module")
def variants_directory(tmp_path_factory):
    return unpack_archive("v1-variants", tmp_path_factory)


def read_expected(directory):
    return json.loads((directory / "expected.json").read_text())


def hash_arrays(arrays):
    return hashlib.sha256(np.array(list(arrays)).tobytes()).hexdigest()


def assert_released_chunks(policy, variants_directory, name):
    episode = read_dataset(variants_directory / "iris").episodes[2]
    goal = episode.read_frame("top", 9)
    for index, expected in enumerate(read_expected(variants_directory)["policies"][name]):
        chunk = policy.predict(Observation({"top": episode.read_frame("top", index)}, episode.state[index], goal=goal))
        np.testing.assert_allclose(chunk.times, expected["times"], atol=1e-6)
        np.testing.assert_allclose(chunk.positions, expected["positions"], atol=1e-4)
        assert chunk.unfamiliarity == pytest.approx(expected["unfamiliarity"], rel=1e-2)


@pytest.mark.parametrize("dataset_format", ["lerobot", "iris"])
def test_released_dataset_has_its_states_and_images(defaults_directory, dataset_format):
    dataset = read_dataset(defaults_directory / dataset_format)
    episode = dataset.episodes[0]
    assert (dataset.robot.name, dataset.joint_names, len(dataset.episodes), len(episode)) == (
        "tiny",
        fixtures.JOINTS,
        3,
        10,
    )
    assert episode.state[5] == pytest.approx(fixtures.get_joint_positions(0.25, 0.3), abs=1e-6)
    assert np.abs(episode.read_frame("top", 5).astype(int) - fixtures.create_image(0.3, 0.25)).mean() < 3


@pytest.mark.parametrize("dataset_format", ["lerobot", "iris"])
def test_released_dataset_has_its_depth_masks_and_hashes(variants_directory, dataset_format):
    actual = [
        {
            "fingerprint": episode.fingerprint,
            "origin_id": episode.origin.id,
            "state": episode.state.tolist(),
            "action": episode.action.tolist(),
            "depth_sha256": hash_arrays(episode.frame_readers[Stream("top", True)].read(0, len(episode), 1)),
            "mask_sha256": hash_arrays(read_mask(episode.get_mask_path("top", index), (48, 64)) for index in range(10)),
        }
        for episode in read_dataset(variants_directory / dataset_format).episodes
    ]
    assert actual == read_expected(variants_directory)["datasets"][dataset_format]


@pytest.mark.parametrize("family", ["knn_vinn", "patch_policy", "cvae_act"])
def test_released_default_policy_has_its_released_error(defaults_directory, family):
    expected = read_expected(defaults_directory)[family]
    dataset = read_dataset(defaults_directory / "iris")
    metrics = evaluate_policies([defaults_directory / family], dataset, reduced_precision=False)
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("name", VARIANTS)
def test_released_variant_predicts_its_released_chunks(variants_directory, name):
    assert_released_chunks(load_policy(variants_directory / name, reduced_precision=False), variants_directory, name)


def test_reference_patch_policy_loads_on_one_core(variants_directory):
    script = (
        "import sys; from policy_models.load import load_policy; print(load_policy(sys.argv[1]).backend_description)"
    )
    command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), sys.executable, "-c", script]
    assert "network: OpenVINO" in subprocess.check_output([*command, variants_directory / "patch_reference"], text=True)


@pytest.mark.parametrize("name", VARIANTS)
def test_released_metadata_is_rewritten_with_the_same_keys(variants_directory, name, tmp_path):
    read_metadata(variants_directory / name).save(tmp_path)
    released = json.loads((variants_directory / name / "policy.json").read_text())
    assert released.items() <= json.loads((tmp_path / "policy.json").read_text()).items()


def test_released_npz_bank_imports_as_it_did(variants_directory, tmp_path):
    robot = read_dataset(variants_directory / "iris").robot
    exported = variants_directory / "exported"
    import_bank(exported / "bank.npz", str(exported / "encoder"), robot, tmp_path / "policy")
    assert_released_chunks(load_policy(tmp_path / "policy", False), variants_directory, "knn_imported")


def test_released_fine_tuned_encoder_computes_its_released_features(variants_directory):
    encoder = Encoder(load_backbone(variants_directory / "encoder"), "cls")
    features = run_eagerly(encoder, fixtures.create_image(size=(224, 224))[None])
    np.testing.assert_allclose(features, read_expected(variants_directory)["encoder"], atol=1e-4)
