"""A small robot, its recordings and a small encoder, for the tests of every package."""

import atexit
import copy
import functools
import io
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ruamel.yaml import YAML

from policy_core.cli.main import create_app
from policy_core.robot.schema import RobotConfig

SECOND = 10**9
T0 = 1_700_000_000 * SECOND
SAMPLE_BAG = Path(__file__).parents[1] / "bags/hyundai_left_sample"
JOINTS = ["shoulder", "elbow", "grip"]
_LIMITS = {"position": [-2, 2], "velocity": 1, "acceleration": 4, "jerk": 40}
_DOCUMENT = {
    "name": "tiny",
    "fps": 20,
    "groups": {
        "arm": {
            "state": {"topic": "/arm/state"},
            "command": {"topic": "/arm/command"},
            "joints": {"shoulder": dict(_LIMITS), "elbow": dict(_LIMITS)},
        },
        "hand": {
            "state": {"topic": "/hand/state"},
            "command": {"topic": "/hand/command", "type": "joint_state", "unit": "deg"},
            "joints": {"grip": dict(_LIMITS)},
        },
    },
    "cameras": {"top": {"topic": "/top/image"}},
}

TEMP_DIRECTORY = Path(tempfile.mkdtemp(prefix="understudy-test-"))
atexit.register(shutil.rmtree, TEMP_DIRECTORY, ignore_errors=True)
# Downloaded models stay where they are; the product's cache starts empty.
os.environ.setdefault("HF_HOME", f"{os.environ.get('XDG_CACHE_HOME', Path.home() / '.cache')}/huggingface")
os.environ["XDG_CACHE_HOME"] = str(TEMP_DIRECTORY / "cache")


class InMemoryFrameReader(list):
    """Images that an Episode reads as it does a video."""

    def read(self, first, count, stride):
        return iter(self[::stride])


def get_real_data(name):
    if "UNDERSTUDY_TEST_DATA" not in os.environ:
        pytest.skip("needs real recordings: set UNDERSTUDY_TEST_DATA")
    return Path(os.environ["UNDERSTUDY_TEST_DATA"], name)


def create_robot_document(**changes):
    """The tiny robot's file. `groups__arm__max_jump=1` changes a nested key."""
    content = copy.deepcopy(_DOCUMENT)
    for path, value in changes.items():
        *parents, key = path.split("__")
        functools.reduce(lambda node, name: node.setdefault(name, {}), parents, content)[key] = value
    return content


def create_robot(**changes):
    return RobotConfig.model_validate(create_robot_document(**changes))


def write_robot_file(content=None, **changes):
    path = Path(tempfile.mkdtemp(dir=TEMP_DIRECTORY), "my röbot.yaml")
    yaml = YAML(typ="safe")
    yaml.sort_base_mapping_type_on_output = False
    yaml.dump(content or create_robot_document(**changes), path)
    return path


def get_codes(conditions):
    return [(condition.code, condition.subject) for condition in conditions]


def run_understudy(*arguments):
    return subprocess.run(["understudy", *map(str, arguments)], capture_output=True, text=True)


def run_understudy_json(*arguments):
    process = run_understudy(*arguments, "--json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def call_command(*arguments):
    """As `run_understudy_json`, but in this process, which has already imported the libraries."""
    with redirect_stdout(io.StringIO()) as output:
        assert not create_app()([*map(str, arguments), "--json"], standalone_mode=False)
    return json.loads(output.getvalue())


def get_joint_positions(seconds, goal=0.5):
    """A smooth move of every joint away from 0.2."""
    return 0.2 + goal * np.array([1.0, -0.6, 0.3]) * np.sin(seconds)


def create_wrench_message(force):
    """Along z, and without a stamp."""
    wrench = SimpleNamespace(force=SimpleNamespace(x=0, y=0, z=force), torque=SimpleNamespace(x=0, y=0, z=0))
    return SimpleNamespace(wrench=wrench)


def create_image(goal=0.5, seconds=0.0, size=(96, 128)):
    """A bright bar whose position encodes the goal, on a background that changes with time."""
    height, width = size
    image = np.empty((height, width, 3), np.uint8)
    image[:] = np.linspace(30, 90, height)[:, None, None] + np.array([0, 20, 40]) + 30 * (seconds % 2)
    left = round(width * (0.42 + 0.5 * goal))
    image[height // 4 : -height // 4, left : left + width // 6] = (250, 220, 40)
    return image


def write_bag(path, goal=0.5, seconds=2.0, size=(96, 128), namespace="", start=T0):
    """One demonstration. Commands lead the state by 50 ms."""
    from bag_to_episodes.bags.bag_writer import BagWriter

    with BagWriter(path) as bag:
        for tick in range(round(seconds * 100)):
            stamp = start + tick * SECOND // 100
            time = tick / 100
            state = get_joint_positions(time, goal)
            command = get_joint_positions(time + 0.05, goal)
            bag.write_joint_state(f"{namespace}/arm/state", stamp, JOINTS[:2], state[:2])
            bag.write_joint_state(f"{namespace}/hand/state", stamp, JOINTS[2:], state[2:])
            bag.write_trajectory(f"{namespace}/arm/command", stamp, JOINTS[:2], np.zeros(1), command[None, :2])
            bag.write_joint_state(f"{namespace}/hand/command", stamp, JOINTS[2:], np.degrees(command[2:]))
            if tick % 5 == 0:
                bag.write_image(f"{namespace}/top/image", stamp, create_image(goal, time, size))
    return path


@functools.cache
def get_dataset():
    """Eight demonstrations. The last two have goals between those of the others."""
    from bag_to_episodes.conversion.convert import convert_sources

    goals = [-0.6, -0.4, -0.2, 0.2, 0.4, 0.6, -0.5, 0.5]
    bags = [write_bag(TEMP_DIRECTORY / f"bags/{index}", goal) for index, goal in enumerate(goals)]
    convert_sources(bags, create_robot(), TEMP_DIRECTORY / "dataset")
    return TEMP_DIRECTORY / "dataset"


@functools.cache
def get_encoder(architecture="dinov2", seed=0):
    """A backbone of the real architecture, but small and with random weights."""
    import torch
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    if architecture == "dinov2":
        config = transformers.Dinov2Config(**sizes, image_size=224, patch_size=14)
    elif architecture == "resnet":
        config = transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8, 8, 8, 16], depths=[1] * 4, layer_type="basic"
        )
    else:
        config = transformers.DINOv3ViTConfig(**sizes, intermediate_size=64, num_register_tokens=4)
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(TEMP_DIRECTORY / f"{architecture}-{seed}")
    return str(TEMP_DIRECTORY / f"{architecture}-{seed}")


@functools.cache
def get_knn_policy(**settings):
    from episode_io.read import read_dataset
    from policy_training.data.split import DatasetSplit
    from policy_training.knn.train_knn import KnnTrainingConfig, train_knn

    directory = Path(tempfile.mkdtemp(dir=TEMP_DIRECTORY), "a policy")
    train_knn(
        DatasetSplit.from_dataset(read_dataset(get_dataset()), 2),
        directory,
        KnnTrainingConfig(**{"encoder": get_encoder()} | settings),
    )
    return directory


@functools.cache
def get_network_policy(family):
    from policy_training.cli.train import run_training

    directory = TEMP_DIRECTORY / f"{family} policy"
    backbone = get_encoder("resnet")
    run_training(family, get_dataset(), directory, holdout=2, encoder=backbone, steps=200, batch=16)
    return directory


def create_red_messages():
    """One red image in every supported form, as the fields of its message. Written without OpenCV."""
    import av

    height = 32
    width = 48

    def create_raw_fields(encoding, tile):
        rows = np.tile(np.array(tile, np.uint8), (height // len(tile), width // 2))
        return {
            "encoding": encoding,
            "height": height,
            "width": width,
            "step": rows.shape[1],
            "data": rows.ravel(),
        }

    def create_compressed_fields(codec, pixel_format, format_name):
        context = av.CodecContext.create(codec, "w")
        context.height = height
        context.width = width
        context.pix_fmt = pixel_format
        context.time_base = 1
        frame = av.VideoFrame.from_ndarray(np.full((height, width, 3), (255, 0, 0), np.uint8), "rgb24")
        (packet,) = context.encode(frame) + context.encode()
        return {"format": format_name, "data": np.frombuffer(bytes(packet), np.uint8)}

    return [
        create_raw_fields("rgb8", [[255, 0, 0] * 2]),
        create_raw_fields("bgr8", [[0, 0, 255] * 2]),
        create_raw_fields("rgba8", [[255, 0, 0, 255] * 2]),
        create_raw_fields("bgra8", [[0, 0, 255, 255] * 2]),
        create_raw_fields("bayer_rggb8", [[255, 0], [0, 0]]),
        create_raw_fields("bayer_grbg8", [[0, 255], [0, 0]]),
        create_raw_fields("bayer_gbrg8", [[0, 0], [255, 0]]),
        create_raw_fields("bayer_bggr8", [[0, 0], [0, 255]]),
        create_raw_fields("yuv422_yuy2", [[81, 90, 81, 240]]),
        create_raw_fields("yuv422", [[90, 81, 240, 81]]),
        create_compressed_fields("mjpeg", "yuvj420p", "rgb8; jpeg compressed bgr8"),
        create_compressed_fields("png", "rgb24", "png"),
    ]


def is_red(image):
    return bool(np.abs(image.astype(int) - (255, 0, 0)).max() <= 8)
