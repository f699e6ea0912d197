"""What the smoother sends, as rclpy serializes it, is what the converter reads from a bag."""

import numpy as np
import pytest
from rclpy.serialization import serialize_message

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from bag_to_episodes.conversion.convert import convert_sources
from episode_io.read import read_dataset
from policy_core.commands.setpoints import Setpoints
from policy_ros.messages import create_message


@pytest.mark.parametrize("writer", ["rclpy", "rosbags"])
@pytest.mark.parametrize(
    "command_type", ["joint_trajectory", "joint_state", "multi_dof", "float_array", "gripper_action"]
)
def test_every_command_type_converts_to_the_action(command_type, writer, tmp_path):
    robot = fixtures.create_robot(groups__hand__command={"topic": "/hand/command", "type": command_type, "scale": 0.5})
    command = robot.groups["hand"].command
    with BagWriter(tmp_path / "bag") as bag:
        for frame_index in range(10):
            stamp = fixtures.T0 + frame_index * fixtures.SECOND // 20
            setpoints = Setpoints.from_positions(["grip"], stamp, [frame_index / 20])
            bag.write_joint_state("/arm/state", stamp, fixtures.JOINTS[:2], [0, 0])
            bag.write_joint_state("/hand/state", stamp, ["grip"], [0])
            bag.write_image("/top/image", stamp, fixtures.create_image())
            if writer == "rosbags":
                bag.write_command(command.recorded_topic, command, setpoints)
            else:
                data = serialize_message(command.interface.encode_message(setpoints, create_message))
                bag.write_serialized(command.recorded_topic, command.message_type, data, stamp)
    convert_sources([tmp_path / "bag"], robot, tmp_path / "data")
    assert read_dataset(tmp_path / "data").episodes[0].action[:, 2] == pytest.approx(np.arange(10) / 10)
