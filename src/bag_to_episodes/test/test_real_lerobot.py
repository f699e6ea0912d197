"""Against the real LeRobot, in both directions."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from test_exactness import write_random_bag

import fixtures
from bag_to_episodes.conversion.conversion import ConversionOptions
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.editing.edit import EditOptions, edit_datasets
from episode_io.read import read_dataset

PYTHON = fixtures.SAMPLE_BAG.parents[1] / ".env/lerobot/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="needs LeRobot: ./run lerobot")


def run_lerobot(*arguments):
    process = subprocess.run(
        [PYTHON, "-I", Path(__file__).with_name("lerobot_side.py"), *arguments], capture_output=True, text=True
    )
    assert not process.returncode, process.stderr


def stack_images(dataset, is_depth):
    return np.array(
        [
            image
            for episode in dataset.episodes
            for stream, image in episode.read_all_frames()
            if stream.is_depth == is_depth
        ]
    )


def test_lerobot_loads_converted_appended_and_edited_datasets(tmp_path):
    robot = fixtures.create_robot(cameras__top__depth="/top/depth")
    for seed, task in enumerate(["pour", "wipe"]):
        write_random_bag(tmp_path / task, seed, size=(48, 64))
        convert_sources([tmp_path / task], robot, tmp_path / "data", ConversionOptions(task=task))
    source = read_dataset(tmp_path / "data")
    # The middle part of a split episode is dropped, so the last part starts inside its video.
    edit_datasets([tmp_path / "data"], tmp_path / "split", EditOptions(drop=["0"], split=["1:3", "1:7"]))
    edit_datasets([tmp_path / "split"], tmp_path / "edited", EditOptions(drop=["1"]))
    run_lerobot("load", tmp_path / "data", tmp_path / "edited")
    assert_same_frames(np.load(tmp_path / "data.npz"), source.episodes, np.s_[:])
    rows = np.delete(np.arange(sum(map(len, source.episodes[1:]))), np.s_[3:7])
    assert_same_frames(np.load(tmp_path / "edited.npz"), source.episodes[1:], rows)


def assert_same_frames(lerobot_rows, episodes, selected_rows):
    dataset = SimpleNamespace(episodes=episodes)
    for key, rows in {
        "observation.state": [episode.state for episode in dataset.episodes],
        "action": [episode.action for episode in dataset.episodes],
        "observation.effort": [
            episode.extra_features["observation.effort"].values.astype(np.float32) for episode in dataset.episodes
        ],
        "task": [[episode.task] * len(episode) for episode in dataset.episodes],
    }.items():
        assert np.array_equal(lerobot_rows[key], np.concatenate(rows)[selected_rows]), key
    assert set(lerobot_rows["task"]) == {"pour", "wipe"}
    assert np.array_equal(
        lerobot_rows["observation.images.top_depth"][:, 0], stack_images(dataset, True)[selected_rows]
    )
    assert (
        np.abs(
            255 * lerobot_rows["observation.images.top"].transpose(0, 2, 3, 1)
            - stack_images(dataset, False)[selected_rows]
        ).max()
        <= 4
    )


def test_reader_opens_lerobot_files_with_several_episodes(tmp_path):
    state, action = np.random.default_rng(0).normal(size=(2, 30, 3)).astype(np.float32)
    color = np.array([np.roll(fixtures.create_image(), 4 * index, axis=1) for index in range(30)])
    depth = (500 + 100 * np.arange(30)[:, None, None] + np.zeros((96, 128))).astype(np.uint16)
    images = {"observation.images.top": color, "observation.images.top_depth": depth[..., None]}
    np.savez(tmp_path / "in.npz", **{"observation.state": state, "action": action}, **images)
    run_lerobot("write", tmp_path, tmp_path / "in.npz")
    for codec in "libsvtav1", "h264", "image":
        dataset = read_dataset(tmp_path / codec)
        is_lossy = codec != "image"
        assert list(map(len, dataset.episodes)) == [7, 12, 11] and dataset.joint_names == list("abc")
        assert len({episode.frame_readers["top", False].files for episode in dataset.episodes}) == 1
        assert np.array_equal(
            np.concatenate([[episode.state, episode.action] for episode in dataset.episodes], axis=1), [state, action]
        )
        errors = np.abs(stack_images(dataset, False)[:, None] - color.astype(np.int16)).mean(axis=(2, 3, 4))
        assert errors.argmin(axis=1).tolist() == list(range(30)) and errors.diagonal().max() <= (3 if is_lossy else 0)
        assert np.abs(stack_images(dataset, True) - depth.astype(int)).max() <= (2 if is_lossy else 0)
        assert (
            convert_sources([tmp_path / codec], None, tmp_path / f"{codec} as iris", ConversionOptions("iris"))[
                "frames"
            ]
            == 30
        )
