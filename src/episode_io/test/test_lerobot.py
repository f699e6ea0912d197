import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fixtures
from episode_io.dataset import Dataset, Episode, Stream
from episode_io.formats.lerobot.writer import LeRobotWriter
from episode_io.media.video import VideoWriter, read_video
from episode_io.quality.describe import describe_dataset
from episode_io.read import read_dataset
from episode_io.samples import Samples
from policy_core.cli.inspection import InspectionRequest
from policy_core.errors import UnderstudyError
from policy_core.sensors.images import encode_png, preprocess_image


def create_gray_image(level, size=(48, 64)):
    return np.full((*size, 3), level, np.uint8)


def write_dataset(root, size=(48, 64)):
    writer = LeRobotWriter(Dataset(root, "", 20, fixtures.JOINTS, [Stream("top")], []))
    episodes = [np.random.default_rng(length).normal(size=(2, length, 3)).astype(np.float32) for length in (5, 30)]
    for state, action in episodes:
        writer.add_episode(
            Episode(0, 20, state, action),
            ((Stream("top"), create_gray_image(8 * row, size)) for row in range(len(state))),
        )
    writer.write_metadata()
    return episodes


@pytest.mark.parametrize("size", [(48, 64), (47, 63)])
def test_written_dataset_reads_back(tmp_path, size):
    written = write_dataset(tmp_path, size)
    for episode, (state, action) in zip(read_dataset(tmp_path).episodes, written, strict=True):
        assert (episode.state == state).all() and (episode.action == action).all()
        assert [frame.mean() for frame in episode.read_frames("top")] == pytest.approx(8 * np.arange(len(state)), abs=3)
    statistics = json.loads((tmp_path / "meta/stats.json").read_text())["action"]
    assert statistics["std"] == pytest.approx(np.concatenate([action for _, action in written]).std(axis=0))


def test_tables_have_the_columns_of_a_real_dataset(tmp_path):
    reference_root = fixtures.get_real_data("lerobot-v30-so101-novideo")
    write_dataset(tmp_path)
    for name in "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet":
        columns, expected = (set(pq.read_schema(root / name).names) for root in (tmp_path, reference_root))
        assert {column for column in expected if "images.front" not in column} <= columns


def test_episode_may_start_anywhere_in_a_shared_video(tmp_path):
    writer = VideoWriter(tmp_path / "v.mp4", 10)
    for row in range(31):
        writer.write(create_gray_image(8 * row))
    writer.close()
    levels = [frame.mean() for frame in read_video(tmp_path / "v.mp4", 1.7, 10, 7, stride=3)]
    assert levels == pytest.approx([136, 160, 184], abs=3)
    with pytest.raises(UnderstudyError, match="ends after 14 of"):
        list(read_video(tmp_path / "v.mp4", 1.7, 10, 20))


@pytest.mark.parametrize("template", ["../elsewhere.parquet", "/data/x.parquet", "{episode_index.__class__}"])
def test_template_cannot_leave_the_dataset(tmp_path, template):
    write_dataset(tmp_path)
    info = tmp_path / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"data_path": template}))
    with pytest.raises(UnderstudyError, match="inside the dataset"):
        read_dataset(tmp_path)


def test_table_of_the_wrong_episode_is_named(tmp_path):
    write_dataset(tmp_path)
    shutil.copy(tmp_path / "data/chunk-000/file-000.parquet", tmp_path / "data/chunk-000/file-001.parquet")
    with pytest.raises(UnderstudyError, match="does not hold episode 1's 30 rows"):
        read_dataset(tmp_path)


def test_real_v2_dataset_opens_and_its_black_camera_is_reported():
    description = describe_dataset(InspectionRequest(fixtures.get_real_data("lerobot-v21-so101-cloth")))
    assert (description["episodes"], description["frames"], description["fps"], len(description["joints"])) == (
        25,
        5541,
        20,
        12,
    )
    assert description["problems"] == ["camera cam0 is black in episode 0, for 348 frames"]


def test_real_v3_dataset_opens_and_its_missing_videos_are_named():
    description = describe_dataset(InspectionRequest(fixtures.get_real_data("lerobot-v30-so101-novideo")))
    assert (description["episodes"], description["frames"]) == (4, 1492)
    assert "videos are missing" in description["problems"][0]


def write_v2_dataset(root, features, columns):
    """A LeRobot v2.0 dataset of one episode, written without episode_io."""
    (root / "meta").mkdir(parents=True)
    info = {"codebase_version": "v2.0", "fps": 10, "data_path": "e{episode_index:02d}.parquet", "features": features}
    (root / "meta/info.json").write_text(json.dumps(info), "utf-8-sig")
    (root / "meta/episodes.jsonl").write_text('{"episode_index": 0, "length": 3, "tasks": ["pour"]}\r\n\r\n')
    pq.write_table(pa.table({"episode_index": [0] * 3, "frame_index": range(3), **columns}), root / "e00.parquet")
    return root


def describe_vector(width):
    return {"dtype": "float32", "shape": [width]}


def test_images_in_the_table_and_nonstandard_names_are_read(tmp_path):
    features = {"state.arm": describe_vector(2), "state.hand": describe_vector(1), "actions": describe_vector(3)}
    features["wrist/../image"] = {"dtype": "image", "shape": [96, 128, 3]}
    columns = {"state.arm": [[1, 2]] * 3, "state.hand": [3, 4, 5], "actions": [[6, 7, 8]] * 3}
    columns["wrist/../image"] = [
        {"bytes": encode_png(fixtures.create_image(goal)), "path": None} for goal in (0, 0.2, 0.4)
    ]
    dataset = read_dataset(write_v2_dataset(tmp_path, features, columns))
    (episode,) = dataset.episodes
    (camera,) = dataset.cameras
    assert (episode.state[2].tolist(), episode.action[0].tolist(), episode.task) == ([1, 2, 5], [6, 7, 8], "pour")
    assert "/" not in camera and (episode.read_frame(camera, 1) == fixtures.create_image(0.2)).all()


def test_state_of_any_name_can_be_named(tmp_path):
    write_v2_dataset(
        tmp_path,
        {"angles": describe_vector(1), "action": describe_vector(1)},
        {"angles": [1, 2, 3], "action": [2, 3, 4]},
    )
    with pytest.raises(UnderstudyError, match="--state NAME`, with one or more of: angles"):
        read_dataset(tmp_path)
    assert read_dataset(tmp_path, state="angles").episodes[0].state.tolist() == [[1], [2], [3]]


def test_cell_cannot_name_a_file_outside_the_dataset(tmp_path):
    (tmp_path / "secret.png").write_bytes(encode_png(fixtures.create_image()))
    features = {
        "state": describe_vector(1),
        "action": describe_vector(1),
        "image": {"dtype": "image", "shape": [96, 128, 3]},
    }
    root = write_v2_dataset(
        tmp_path / "data", features, {"state": [0] * 3, "action": [0] * 3, "image": [{"path": "../secret.png"}] * 3}
    )
    with pytest.raises(UnderstudyError, match="inside the dataset"):
        read_dataset(root).episodes[0].read_frame("image", 0)


def test_samples_are_the_datasets_frames_and_follow_a_change(tmp_path):
    (_, action), _ = write_dataset(tmp_path)
    dataset = read_dataset(tmp_path)
    samples = Samples(dataset, steps=3)
    assert (
        len(samples) == 35
        and (samples[12].images[0] == preprocess_image(dataset.episodes[1].read_frame("top", 7))).all()
    )
    assert (samples[3].actions == action[[3, 4, 4]]).all() and samples[3].valid.tolist() == [True, True, False]
    video = VideoWriter(dataset.episodes[0].frame_readers["top", False].files[0], 20)
    for _ in range(5):
        video.write(create_gray_image(200))
    video.close()
    assert Samples(dataset)[0].images.mean() == pytest.approx(200, abs=2)


@pytest.mark.parametrize("action_names", [{"c": 1, "a": 0}, {"motors": ["a", "c"]}, None])
def test_state_wider_than_the_action_keeps_its_other_values(tmp_path, action_names):
    features = {
        "state": describe_vector(3) | {"names": ["a", "b", "c"]},
        "action": describe_vector(2) | {"names": action_names},
    }
    state = np.array([[1, 50, -4], [2, 60, -5], [3, 70, -6]])
    dataset = read_dataset(
        write_v2_dataset(tmp_path, features, {"state": state.tolist(), "action": (state[:, ::2] + 0.1).tolist()})
    )
    (episode,) = dataset.episodes
    assert dataset.joint_names == ["a", "c"] and (episode.state == state[:, ::2]).all()
    assert episode.extra_features["observation.other_state"].values[:, 0].tolist() == [50, 60, 70]


@pytest.mark.parametrize(
    ("frame_count", "timestamps", "expected"),
    [(9, [0.4, 0.5, 0.6], [4, 5, 6]), (9, [0, 0.3, 0.8], [0, 3, 8]), (3, [0.1, 0.2, 0.3], [0, 1, 2])],
    ids=["trimmed", "rows removed inside", "a frame for each row"],
)
def test_rows_without_frame_index_get_the_matching_video_frames(tmp_path, frame_count, timestamps, expected):
    features = {
        "state": describe_vector(1),
        "action": describe_vector(1),
        "top": {"dtype": "video", "shape": [48, 64, 3]},
    }
    write_v2_dataset(tmp_path, features, {"state": [0] * 3, "action": [0] * 3, "timestamp": timestamps})
    pq.write_table(pq.read_table(tmp_path / "e00.parquet").drop_columns("frame_index"), tmp_path / "e00.parquet")
    info = tmp_path / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_bytes()) | {"video_path": "top.mp4"}))
    writer = VideoWriter(tmp_path / "top.mp4", 10)
    for index in range(frame_count):
        writer.write(create_gray_image(20 * index))
    writer.close()
    (episode,) = read_dataset(tmp_path).episodes
    assert [round(frame.mean() / 20) for frame in episode.read_frames("top")] == expected
    assert round(episode.read_frame("top", 2).mean() / 20) == expected[2]
