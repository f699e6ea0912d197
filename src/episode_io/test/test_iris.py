"""The IRIS format of other recorders, written here without episode_io."""

import numpy as np
import pytest
from PIL import Image

from episode_io.read import read_dataset
from policy_core.errors import UnderstudyError

TIMES = [f"{1767906754 + row / 15:.6f}" for row in range(4)]
POSITIONS = [[0.5 * row, -0.25] for row in range(4)]
GROUPED = "timestamp,pos_joint_1,pos_joint_2,vel_joint_1,vel_joint_2\n" + "".join(
    f"{time},{a},{b},7.5,0\n" for time, (a, b) in zip(TIMES, POSITIONS, strict=True)
)
TABLES = {
    "grouped": GROUPED,
    "interleaved": "timestamp,pos_joint_1,vel_joint_1,eff_joint_1,pos_joint_2,vel_joint_2,eff_joint_2\n"
    + "".join(f"{time},{a},7.5,,{b},0,nan\n" for time, (a, b) in zip(TIMES, POSITIONS, strict=True)),
    "a quoted list": "timestamp,positions\n" + "".join(f'{t},"{p}"\n' for t, p in zip(TIMES, POSITIONS, strict=True)),
    "from a spreadsheet": "\ufeff\r\n" + GROUPED.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;\r\n"),
    "other letter case": GROUPED.replace("timestamp", "Timestamp").replace("pos_", "POS_"),
}


def write_episode(root, table=GROUPED, first=0, index=0):
    directory = root / f"촬영 1_episode_{index:04d}"
    for name in "rgb", "depth", "robot":
        (directory / name).mkdir(parents=True)
    (directory / "robot/joint_states.csv").write_text(table, "utf-8", newline="")
    (directory / "meta.json").write_text('{"num_frames": 4, "t_start": 1767906754, "t_end": 1767906754.2, "bag": "x"}')
    for row in range(4):
        Image.new("RGB", (6, 4), (200, row, 0)).save(directory / f"rgb/frame_{first + row:04d}.png")
        Image.fromarray(np.full((4, 6), 2500 + row, np.uint16)).save(directory / f"depth/frame_{first + row:04d}.png")
    return directory


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("table", TABLES)
def test_every_variant_reads_the_same(tmp_path, table, first):
    write_episode(tmp_path, TABLES[table], first)
    dataset = read_dataset(tmp_path)
    (episode,) = dataset.episodes
    assert (dataset.fps, dataset.joint_names, dataset.cameras) == (15, ["joint_1", "joint_2"], ["wrist"])
    assert episode.state.tolist() == POSITIONS and episode.action.tolist() == [*POSITIONS[1:], POSITIONS[-1]]
    assert [image[0, 0].tolist() for _, image in episode.read_all_frames()][4:6] == [[200, 2, 0], 2502]
    assert table == "a quoted list" or episode.extra_features["observation.velocity"].values[0].tolist() == [7.5, 0]


def test_commands_are_the_actions_and_joints_are_matched_by_name(tmp_path):
    commands = f"timestamp,pos_joint_2,pos_joint_1\n{TIMES[0]},1,0\n{TIMES[3]},1,3\n"
    (write_episode(tmp_path) / "robot/joint_commands.csv").write_text(commands)
    assert read_dataset(tmp_path).episodes[0].action == pytest.approx(
        np.array([[row, 1] for row in range(4)]), abs=1e-4
    )


def test_gap_splits_the_episode(tmp_path):
    write_episode(tmp_path, GROUPED.replace(TIMES[2], "1767906755.0").replace(TIMES[3], "1767906755.066667"))
    first, second = read_dataset(tmp_path).episodes
    assert first.action[-1].tolist() == POSITIONS[1] and second.read_frame("wrist", 0)[0, 0].tolist() == [200, 2, 0]


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda directory: (directory / "rgb/frame_0002.png").unlink(), "3 frames, numbered 0 to 3, for the 4 rows"),
        (
            lambda directory: (directory / "robot/joint_states.csv").write_text(GROUPED.replace("-0.25", "x", 1)),
            "line 2",
        ),
        (lambda directory: (directory / "meta.json").write_text('{"num_frames": 5}'), "says 5"),
        (lambda directory: Image.new("L", (6, 4), 255).save(directory / "depth/frame_0000.png"), "lost its distances"),
    ],
)
def test_corrupt_episode_is_rejected_with_the_reason(tmp_path, corrupt, reason):
    corrupt(write_episode(tmp_path))
    with pytest.raises(UnderstudyError, match=reason):
        list(read_dataset(tmp_path).episodes[0].read_all_frames())
