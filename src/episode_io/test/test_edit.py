import shlex
from dataclasses import replace

import numpy as np
import pytest

import fixtures
from episode_io.dataset import Dataset, Episode, Stream, compute_next_states
from episode_io.editing.edit import EditOptions, edit_datasets
from episode_io.formats.copying import list_files
from episode_io.formats.interface import load_format
from episode_io.media.masks import write_mask
from episode_io.quality.describe import describe_dataset
from episode_io.read import read_dataset
from policy_core.cli.inspection import InspectionRequest
from policy_core.errors import UnderstudyError

STREAMS = [Stream("top"), Stream("side"), Stream("top", True)]
FORMATS = pytest.mark.parametrize("format_name", ["lerobot", "iris"])


def create_episode(goal, idle_count=0):
    state = np.array(
        [
            fixtures.get_joint_positions(np.clip(row - idle_count, 0, 19) / 20, goal)
            for row in range(20 + 2 * idle_count)
        ]
    )
    return Episode(0, 20, state, compute_next_states(state))


def write_dataset(root, format_name="lerobot", episodes=None, black_index=None, streams=STREAMS):
    robot = fixtures.create_robot(cameras={"top": {"topic": "/top", "depth": "/depth"}, "side": {"topic": "/side"}})
    writer = load_format(format_name).create_writer(Dataset(root, "", 20, fixtures.JOINTS, streams, [], robot))
    for index, episode in enumerate(episodes or map(create_episode, [0.2, 0.4, 0.6])):
        levels = [0 if index == black_index else 30 + 10 * index + 2 * row for row in range(len(episode))]
        frames = [
            (stream, np.full((16, 16), level, np.uint16) if stream.is_depth else np.full((16, 16, 3), level, np.uint8))
            for level in levels
            for stream in streams
        ]
        writer.add_episode(episode, frames)
    writer.write_metadata()
    return read_dataset(root)


def run_edit(directory, *datasets, **options):
    edit_datasets([dataset.root for dataset in datasets], directory / "dataset", EditOptions(**options))
    return read_dataset(directory / "dataset")


def assert_same_rows(episode, source, rows=np.s_[:]):
    assert (episode.state == source.state[rows]).all() and (episode.action == source.action[rows]).all()
    for reader, source_reader in zip(episode.frame_readers.values(), source.frame_readers.values(), strict=True):
        expected = list(source_reader.read(0, len(source), 1))[rows]
        assert np.array_equal(list(reader.read(0, len(episode), 1)), expected)


@FORMATS
def test_dropping_an_episode_links_the_images_of_the_others(tmp_path, format_name):
    source = write_dataset(tmp_path / "in", format_name)
    edited = run_edit(tmp_path, source, drop=["1"], task="wipe")
    assert [(episode.index, episode.task) for episode in edited.episodes] == [(0, "wipe"), (1, "wipe")]
    assert_same_rows(edited.episodes[1], source.episodes[2])
    assert (
        edited.episodes[1]
        .frame_readers[STREAMS[0]]
        .files[0]
        .samefile(source.episodes[2].frame_readers[STREAMS[0]].files[0])
    )


@FORMATS
def test_trimming_and_splitting_preserve_images_and_masks(tmp_path, format_name):
    source = write_dataset(tmp_path / "in", format_name, [create_episode(0.9, idle_count=30)])
    write_mask(source.episodes[0].get_mask_path("top", 42), np.ones((16, 16)))
    first, second = run_edit(tmp_path, source, trim_idle=True, split=["0:40"]).episodes
    assert_same_rows(first, source.episodes[0], np.s_[29:40])
    assert_same_rows(second, source.episodes[0], np.s_[40:50])
    assert second.get_mask_path("top", 2).is_file() and not first.get_mask_path("top", 2).exists()


@FORMATS
def test_renamed_and_dropped_cameras_change_the_robot_too(tmp_path, format_name):
    edited = run_edit(
        tmp_path, write_dataset(tmp_path / "in", format_name), drop_cameras=["side"], rename_cameras=["top=eye"]
    )
    assert edited.streams == [Stream("eye"), Stream("eye", True)] and list(edited.robot.cameras) == ["eye"]


def test_datasets_of_both_formats_merge_unless_their_units_differ(tmp_path):
    first = write_dataset(tmp_path / "first")
    second = write_dataset(tmp_path / "second", "iris", [create_episode(-0.5)])
    merged = run_edit(tmp_path, first, second, keep=["1-3"])
    assert [episode.fingerprint for episode in merged.episodes] == [
        episode.fingerprint for episode in first.episodes[1:] + second.episodes
    ]
    degrees = replace(create_episode(0.5), state=np.degrees(create_episode(0.5).state))
    with pytest.raises(UnderstudyError, match="units differ"):
        run_edit(tmp_path / "refused", first, write_dataset(tmp_path / "degrees", episodes=[degrees]))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"drop": ["3"]}, "no range within the episodes, 0 to 2"),
        ({"drop": ["one"]}, "such as 0,3,10-12"),
        ({"drop": ["0-2"]}, "every episode"),
        ({"drop_problems": ["blak"]}, "not one of: black"),
        ({"drop_cameras": ["tpo"]}, "no camera tpo"),
        ({"rename_cameras": ["top=side"]}, "two cameras one name"),
        ({"rename_cameras": ["top=../x"]}, "not OLD=NEW"),
        ({"split": ["0:20"]}, "inside that episode"),
    ],
)
def test_invalid_edit_is_rejected_and_writes_nothing(tmp_path, options, reason):
    source = write_dataset(tmp_path / "in")
    paths = list_files(tmp_path)
    with pytest.raises(UnderstudyError, match=reason):
        run_edit(tmp_path, source, **options)
    assert list_files(tmp_path) == paths


def create_wrapping_episode():
    state = (create_episode(0.9).state + [2.6, 0, 0] + np.pi) % (2 * np.pi) - np.pi
    return Episode(0, 20, state, compute_next_states(state))


FAULTS = {
    "is black": {"black_index": 1},
    "is idle": {"episodes": [create_episode(0.9, idle_count=25)]},
    "equals the state": {"episodes": [replace(create_episode(0.5), action=create_episode(0.5).state)]},
    "follows the state of": {"episodes": [replace(create_episode(1), action=create_episode(1).action[:, [1, 0, 2]])]},
    "wraps by one turn": {"episodes": [create_wrapping_episode()]},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_command_that_inspect_prints_fixes_the_problem(tmp_path, fault):
    source = write_dataset(tmp_path / "my data", streams=STREAMS[:1], **FAULTS[fault])
    description = describe_dataset(InspectionRequest(source.root))
    fix = next(fix for text, fix in zip(description["problems"], description["fixes"], strict=True) if fault in text)
    fixed = fixtures.call_command(*shlex.split(fix)[1:])["dataset"]
    assert fault not in " ".join(describe_dataset(InspectionRequest(tmp_path / fixed))["problems"])
