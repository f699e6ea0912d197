"""Bags of a three-joint arm, in which a test replaces single streams."""

import numpy as np

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from bag_to_episodes.bags.message_types import FLOAT_ARRAY
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from policy_core.robot.schema import RobotConfig

RATE = 50
JOINTS = ["base", "elbow", "wrist"]
LIMITS = {"position": [-3.2, 3.2], "velocity": 1, "acceleration": 4, "jerk": 40}


def compute_positions(seconds):
    return np.array([0.4, -1.1, 1.6]) + np.array([0.6, -0.4, 0.3]) * np.sin(seconds * np.array([1, 1.3, 1.7]))


def create_robot(command=None, joints=None, **group_keys):
    """`joints` adds joints, or adds keys to them."""
    joints = {name: LIMITS | keys for name, keys in (dict.fromkeys(JOINTS, {}) | (joints or {})).items()}  # noqa: RUF024
    command = {"topic": "/command", "type": "joint_state"} | (command or {})
    group = {"state": {"topic": "/state"}, "command": command, "joints": joints} | group_keys
    return RobotConfig.model_validate(
        {"name": "arm", "fps": 10, "groups": {"arm": group}, "cameras": {"top": {"topic": "/top"}}}
    )


def create_state_stream(compute=compute_positions, names=JOINTS, offset=0.0):
    """A stream: a function of the writer, topic, stamp and seconds. `compute` may return None to skip a message."""

    def write_message(bag, topic, stamp, seconds):
        if (positions := compute(seconds)) is not None:
            bag.write_joint_state(topic, stamp + round(offset * fixtures.SECOND), names, positions, stamp)

    return write_message


def create_array_stream(compute):
    def write_message(bag, topic, stamp, seconds):
        bag.write_message(topic, bag.create_message(FLOAT_ARRAY, data=np.array(compute(seconds), float)), stamp)

    return write_message


def create_trajectory_stream(compute, duration=0.1):
    def write_message(bag, topic, stamp, seconds):
        if (positions := compute(seconds)) is not None:
            bag.write_trajectory(topic, 0, JOINTS, np.array([duration]), np.array([positions]), stamp)

    return write_message


def create_image_stream(offset=0.0, is_lost=lambda _: False):
    """At 10 Hz. The gray level is 40 times the seconds."""

    def write_message(bag, topic, stamp, seconds):
        if round(seconds * RATE) % 5 == 0 and not is_lost(round(seconds * 10)):
            pixels = np.full((16, 16, 3), round(40 * seconds) % 256, np.uint8)
            bag.write_image(topic, stamp + round(offset * fixtures.SECOND), pixels, stamp)

    return write_message


def create_marker_stream(texts):
    return lambda bag, topic, stamp, seconds: seconds in texts and bag.write_marker(topic, texts[seconds], stamp)


def write_bag(path, streams=None, seconds=4):
    """`streams` adds or replaces topics. None removes one."""
    streams = {"/state": create_state_stream(), "/top": create_image_stream()} | (streams or {})
    with BagWriter(path) as bag:
        for tick in range(seconds * RATE):
            for topic, write_message in streams.items():
                if write_message:
                    write_message(bag, topic, fixtures.T0 + tick * fixtures.SECOND // RATE, tick / RATE)
    return path


def convert_streams(directory, streams, robot=None, seconds=4):
    """The episodes, and the warnings as one text."""
    result = convert_sources(
        [write_bag(directory / "bag", streams, seconds)], robot or create_robot(), directory / "dataset"
    )
    return read_dataset(directory / "dataset").episodes, " ".join(result["notes"])
