"""The IRIS format is lossless. It is read here without episode_io."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from bag_to_episodes.bags.message_types import IMAGE, JOINT_STATE
from bag_to_episodes.conversion.conversion import ConversionOptions
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from fixtures import SECOND, T0

CAMERAS = {"top": {"topic": "/top/image", "depth": "/top/depth"}, "side": {"topic": "/side"}}
DIRECTORIES = {"rgb": "/top/image", "depth": "/top/depth", "rgb_side": "/side"}


def write_random_bag(path, seed, size=(7, 9)):
    """Every stream has a different rate, jitter, losses and delay, and markers cut it without a pause."""
    rng = np.random.default_rng(seed)
    expected = {}
    messages = []
    with BagWriter(path) as bag:
        for topic in "/arm/state", "/hand/state", *DIRECTORIES.values():
            rate = rng.uniform(14, 120 if "state" in topic else 45)
            delay = int(rng.integers(SECOND // 4))
            times = (np.arange(3 * rate) + rng.uniform(0, 0.6, len(np.arange(3 * rate)))) / rate
            stamps = T0 + (times * SECOND).astype(np.int64)[rng.random(len(times)) > 0.05]
            expected[topic] = stamps, []
            for stamp in stamps.tolist():
                if "state" in topic:
                    names = fixtures.JOINTS[:2] if "arm" in topic else fixtures.JOINTS[2:]
                    value = rng.uniform(-2, 2, (3, len(names)))
                    order = rng.permutation(len(names))
                    position, velocity, effort = value[:, order]
                    message = bag.create_message(
                        JOINT_STATE,
                        header=bag.create_header(stamp),
                        name=[names[i] for i in order],
                        position=position,
                        velocity=velocity,
                        effort=effort,
                    )
                else:
                    encoding, shape, dtype = (
                        ("16UC1", size, np.uint16) if "depth" in topic else ("rgb8", (*size, 3), np.uint8)
                    )
                    value = rng.integers(np.iinfo(dtype).max + 1, size=shape, dtype=dtype)
                    geometry = {"height": size[0], "width": size[1], "step": value[0].nbytes}
                    message = bag.create_message(
                        IMAGE,
                        header=bag.create_header(stamp),
                        encoding=encoding,
                        data=value.view(np.uint8).ravel(),
                        **geometry,
                    )
                expected[topic][1].append(value)
                messages.append((stamp + delay, topic, message))
        for receive_time, topic, message in sorted(messages, key=lambda entry: entry[0]):
            bag.write_message(topic, message, receive_time)
        for second in 0.3, 1.2, 2.1:
            bag.write_marker("/episode", "start", T0 + int(second * SECOND))
    return expected


@pytest.mark.parametrize("seed", range(12))
def test_every_frame_is_bit_exact_and_every_joint_value_is_the_aligned_one(tmp_path, seed):
    expected = write_random_bag(tmp_path / "bag", seed)
    result = convert_sources(
        [tmp_path / "bag"], fixtures.create_robot(cameras=CAMERAS), tmp_path / "dataset", ConversionOptions("iris")
    )
    assert result["frames"] > 35 and result["episodes"] >= 3
    for episode_index in range(result["episodes"]):
        directory = tmp_path / f"dataset/tiny_episode_{episode_index:04d}"
        rows = list(csv.DictReader((directory / "robot/joint_states.csv").read_text().splitlines()))
        assert json.loads((directory / "meta.json").read_text())["num_frames"] == len(rows)
        frame_stamps = [
            int(whole) * SECOND + int(part.ljust(9, "0"))
            for whole, _, part in (r["timestamp"].partition(".") for r in rows)
        ]
        assert (np.diff(frame_stamps) == SECOND // 20).all()
        for index, (frame_stamp, row) in enumerate(zip(frame_stamps, rows, strict=True)):
            for name, topic in DIRECTORIES.items():
                stamps, images = expected[topic]
                stored = np.array(Image.open(directory / f"{name}/frame_{index:04d}.png"))
                assert np.array_equal(stored, images[np.abs(stamps - frame_stamp).argmin()])
            for joint, topic, column in (
                ("shoulder", "/arm/state", 0),
                ("elbow", "/arm/state", 1),
                ("grip", "/hand/state", 0),
            ):
                stamps, values = expected[topic]
                for prefix, series in zip(("pos", "vel", "eff"), np.array(values)[..., column].T, strict=True):
                    assert float(row[f"{prefix}_{joint}"]) == pytest.approx(
                        np.interp(0, stamps - frame_stamp, series), abs=1e-12
                    )


def test_lerobot_round_trip_preserves_depth_and_numbers(tmp_path):
    write_random_bag(tmp_path / "bag", 0)
    convert_sources(
        [tmp_path / "bag"],
        fixtures.create_robot(cameras=CAMERAS),
        tmp_path / "iris",
        ConversionOptions("iris", task="fold, then 'stop'"),
    )
    convert_sources([tmp_path / "iris"], None, tmp_path / "lerobot")
    convert_sources([tmp_path / "lerobot"], None, tmp_path / "again", ConversionOptions("iris"))
    first = read_dataset(tmp_path / "iris")
    last = read_dataset(tmp_path / "again")
    assert (last.robot, last.streams, last.fps) == (first.robot, first.streams, 20)
    for before, after in zip(first.episodes, last.episodes, strict=True):
        assert (after.fingerprint, after.origin, after.task) == (before.fingerprint, before.origin, "fold, then 'stop'")
        assert after.extra_features["observation.effort"].values == pytest.approx(
            before.extra_features["observation.effort"].values
        )
        assert np.array_equal(
            *([image for stream, image in episode.read_all_frames() if stream.is_depth] for episode in (before, after))
        )
