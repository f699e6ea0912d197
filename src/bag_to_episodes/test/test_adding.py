"""Appending to a dataset, and interrupted runs."""

import json
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import fixtures
from bag_to_episodes.conversion.conversion import ConversionOptions
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.dataset import VectorFeature
from episode_io.editing.edit import EditOptions, edit_datasets
from episode_io.formats.lerobot.writer import LeRobotWriter
from episode_io.read import read_dataset
from policy_core.errors import UnderstudyError

BAGS = [fixtures.write_bag(fixtures.TEMP_DIRECTORY / f"take {goal}", goal, seconds=0.5) for goal in (0.1, 0.2, 0.3)]
FORMATS = pytest.mark.parametrize("format_name", ["lerobot", "iris"])


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@FORMATS
def test_appending_equals_one_conversion_and_skips_converted_bags(tmp_path, format_name):
    convert_sources(BAGS, fixtures.create_robot(), tmp_path / "whole", ConversionOptions(format_name))
    convert_sources(BAGS[:2], fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(format_name))
    (tmp_path / "dataset/notes.txt").write_text("mine")
    moved = shutil.copytree(BAGS[1], tmp_path / "renamed")
    result = convert_sources([BAGS[0], moved, BAGS[2]], fixtures.create_robot(), tmp_path / "dataset")
    assert (result["skipped"], result["added"], result["episodes"]) == (2, 1, 3)
    if format_name == "iris":
        with pytest.raises(UnderstudyError, match=r"would delete notes\.txt"):
            convert_sources(BAGS, fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(overwrite=True))
    (tmp_path / "dataset/notes.txt").unlink()
    assert read_files(tmp_path / "dataset") == read_files(tmp_path / "whole")
    assert (
        convert_sources(BAGS[:1], fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(overwrite=True))[
            "episodes"
        ]
        == 1
    )


def test_incompatible_source_is_not_appended(tmp_path):
    convert_sources(BAGS[:1], fixtures.create_robot(), tmp_path / "dataset")
    with pytest.raises(UnderstudyError, match="runs at 10 fps and the dataset at 20"):
        convert_sources(BAGS[1:2], fixtures.create_robot(fps=10), tmp_path / "dataset")
    assert (
        "--overwrite"
        in convert_sources(BAGS[:1], fixtures.create_robot(groups__hand__command__unit="rad"), tmp_path / "dataset")[
            "notes"
        ][0]
    )
    large = fixtures.write_bag(tmp_path / "large", seconds=0.5, size=(120, 160))
    assert "160x120" in convert_sources([large], fixtures.create_robot(), tmp_path / "dataset")["problems"][0]
    with pytest.raises(UnderstudyError, match="in the lerobot format"):
        convert_sources(BAGS, fixtures.create_robot(), tmp_path / "dataset", ConversionOptions("iris"))
    dataset = read_dataset(tmp_path / "dataset")
    assert len(dataset.episodes) == 1 and dataset.robot == fixtures.create_robot()
    (tmp_path / "dataset/meta/understudy.json").unlink()
    with pytest.raises(UnderstudyError, match="not made by convert"):
        convert_sources(BAGS, fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(overwrite=True))


def test_unsupported_feature_is_rejected_unless_excluded(tmp_path):
    dataset = read_dataset(fixtures.get_dataset())
    writer = LeRobotWriter(replace(dataset, root=tmp_path / "data", episodes=[]))
    force = np.arange(80.0).reshape(40, 2)
    for episode, features in zip(
        dataset.episodes, [{}, {"observation.force": VectorFeature(["x", "y"], force)}], strict=False
    ):
        writer.add_episode(replace(episode, extra_features=features), episode.read_all_frames())
    writer.write_metadata()
    before, after = (
        episode.extra_features["observation.force"].values for episode in read_dataset(tmp_path / "data").episodes
    )
    assert np.isnan(before).all() and (after == force).all()
    assert json.loads((tmp_path / "data/meta/stats.json").read_text())["observation.force"]["mean"] == [39, 40]
    with pytest.raises(UnderstudyError, match=r"--leave-out observation\.force"):
        convert_sources([tmp_path / "data"], None, tmp_path / "dataset", ConversionOptions("iris"))
    assert (
        convert_sources(
            [tmp_path / "data"], None, tmp_path / "dataset", ConversionOptions("iris", leave_out=["force"])
        )["episodes"]
        == 2
    )


def test_missing_depth_is_rejected_unless_excluded(tmp_path):
    robot = fixtures.create_robot(cameras__top__depth="/top/depth")
    with pytest.raises(UnderstudyError, match="--leave-out depth"):
        convert_sources(BAGS, robot, tmp_path / "dataset")
    assert convert_sources(BAGS, robot, tmp_path / "dataset", ConversionOptions(leave_out=["depth"]))["episodes"] == 3


KILLED_RUN_SCRIPT = """
import os, sys
from bag_to_episodes.conversion import convert
from policy_core.sensors import cameras
from policy_core.cli.main import main
convert.CHECKPOINT_INTERVAL = 0
decode_image = cameras.decode_image
calls = iter(range(17))
cameras.decode_image = lambda message: os._exit(9) if next(calls, None) is None else decode_image(message)
main()
"""


@FORMATS
def test_killed_run_preserves_the_dataset_and_the_next_run_resumes(tmp_path, format_name):
    convert_sources(BAGS[:1], fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(format_name))
    before = read_files(tmp_path / "dataset")
    arguments = ["convert", *BAGS, "--robot", fixtures.write_robot_file(), "--out", tmp_path / "dataset"]
    assert subprocess.run([sys.executable, "-c", KILLED_RUN_SCRIPT, *arguments]).returncode == 9
    assert read_files(tmp_path / "dataset") == before
    process = fixtures.run_understudy(*arguments, "--json")
    assert "Resuming" in process.stderr and json.loads(process.stdout)["added"] == 2
    assert os.listdir(tmp_path) == ["dataset"] and len(read_dataset(tmp_path / "dataset").episodes) == 3  # noqa: PTH208


@FORMATS
def test_full_disk_preserves_the_dataset(tmp_path, format_name):
    convert_sources(BAGS[:1], fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(format_name))
    before = read_files(tmp_path / "dataset")
    arguments = ["convert", *BAGS, "--robot", fixtures.write_robot_file(), "--out", tmp_path / "dataset"]
    limit_file_size = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))  # noqa: E731
    process = subprocess.run(["understudy", *arguments], preexec_fn=limit_file_size, capture_output=True, text=True)
    assert process.returncode == 1 and "too large" in process.stderr and "Traceback" not in process.stderr
    assert read_files(tmp_path / "dataset") == before and fixtures.call_command(*arguments)["episodes"] == 3


@FORMATS
def test_overwrite_deletes_no_user_file_and_needs_every_source(tmp_path, format_name):
    bags = [shutil.copytree(bag, tmp_path / bag.name) for bag in BAGS]
    convert_sources(bags, fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(format_name))
    before = read_files(tmp_path / "dataset")
    user_file = next((tmp_path / "dataset").rglob("*.json")).with_name("raw.mcap")
    user_file.write_text("mine")
    with pytest.raises(UnderstudyError, match=r"would delete .*raw\.mcap"):
        convert_sources(bags, fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(overwrite=True))
    user_file.unlink()
    next(bags[0].glob("*.mcap")).unlink()
    with pytest.raises(UnderstudyError, match=r"(?s)was not replaced.*take 0\.1"):
        convert_sources(bags, fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(overwrite=True))
    assert read_files(tmp_path / "dataset") == before


def test_changed_scale_is_not_appended_but_a_new_first_driver_and_limits_are(tmp_path):
    convert_sources(BAGS[:1], fixtures.create_robot(groups__arm__max_jump=0.3), tmp_path / "dataset")
    result = convert_sources(
        BAGS[1:2],
        fixtures.create_robot(groups__arm__state__scale=0.9, groups__arm__command__scale=0.9),
        tmp_path / "dataset",
    )
    assert "unit or scale of shoulder" in result["problems"][0] and result["episodes"] == 1
    arm = fixtures.create_robot_document()["groups"]["arm"]
    alternative = {"state": arm["state"], "command": arm["command"]}
    robot = fixtures.create_robot(
        groups__arm__state={"topic": "/fast", "unit": "deg"}, groups__arm__alternatives=[alternative]
    )
    assert convert_sources(BAGS[1:2], robot, tmp_path / "dataset")["added"] == 1


@FORMATS
def test_complete_bag_replaces_the_episode_of_its_truncated_copy(tmp_path, format_name):
    path = next(fixtures.write_bag(tmp_path / "bag", seconds=3).glob("*.mcap"))
    complete = path.read_bytes()
    path.write_bytes(complete[: len(complete) * 2 // 3])
    convert_sources(
        [path.parent, BAGS[0]], fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(format_name)
    )
    (tmp_path / "dataset/notes.txt").write_text("mine")
    path.write_bytes(complete)
    assert convert_sources([path.parent, BAGS[0]], fixtures.create_robot(), tmp_path / "dataset")["added"] == 1
    assert [(len(episode), episode.origin.is_recovered) for episode in read_dataset(tmp_path / "dataset").episodes] == [
        (10, False),
        (60, False),
    ]
    assert (tmp_path / "dataset/notes.txt").is_file()
    path.write_bytes(complete[: len(complete) * 2 // 3])
    assert convert_sources([path.parent], fixtures.create_robot(), tmp_path / "dataset")["added"] == 0


def test_nested_bag_is_converted_and_an_unlisted_file_is_named(tmp_path):
    outer = shutil.copytree(BAGS[0], tmp_path / "outer")
    shutil.copytree(BAGS[1], outer / "inner")
    shutil.copy(next(outer.glob("*.mcap")), outer / "backup.mcap")
    result = convert_sources([outer], fixtures.create_robot(), tmp_path / "dataset")
    assert (result["episodes"], result["frames"]) == (2, 20) and "ignored backup.mcap" in result["notes"][0]


def test_unknown_leave_out_value_is_rejected(tmp_path):
    with pytest.raises(UnderstudyError, match=r"--leave-out velocty .* velocity"):
        convert_sources(BAGS, fixtures.create_robot(), tmp_path / "dataset", ConversionOptions(leave_out=["velocty"]))


def test_edited_dataset_grows_without_its_dropped_episodes(tmp_path):
    convert_sources(BAGS[:2], fixtures.create_robot(), tmp_path / "whole")
    edit_datasets([tmp_path / "whole"], tmp_path / "dataset", EditOptions(drop=["0"]))
    convert_sources(BAGS, fixtures.create_robot(), tmp_path / "dataset")
    assert [episode.origin.source for episode in read_dataset(tmp_path / "dataset").episodes] == [
        "take 0.2",
        "take 0.3",
    ]
