"""Subscribes an `OperatorSource` to the topics of the robot file's `operator`."""

import functools
from typing import Any

from sensor_msgs.msg import Joy
from std_msgs.msg import Bool

from policy_core.robot.schema import OperatorCommandConfig, get_driver_topic
from policy_ros import qos
from policy_ros.messages import import_message_type
from policy_ros.names import TAKEOVER_TOPIC
from policy_ros.robot_node import RobotNode
from trajectory_smoother.sources.operator import OperatorSource


def subscribe_operator(node: RobotNode, source: OperatorSource) -> None:
    config = node.robot.operator
    assert config

    def on_command(command: OperatorCommandConfig, message: Any) -> None:
        source.receive_command(command, command.interface.decode_message(message, ()), node.get_time())

    def on_button(topic: str, message: Bool) -> None:
        source.set_button(topic, message.data)

    def on_gamepad(message: Joy) -> None:
        source.set_gamepad_buttons(message.buttons, node.get_time())

    for command in config.commands:
        node.create_subscription(
            import_message_type(command.interface.message_type),
            get_driver_topic(command.topic, node.driver_namespace),
            functools.partial(on_command, command),
            qos.BEST_EFFORT_QUEUED,
        )
    node.subscribe_flag(TAKEOVER_TOPIC, functools.partial(on_button, TAKEOVER_TOPIC))
    if button := config.button:
        topic = get_driver_topic(button.topic, node.driver_namespace)
        if button.index is None:
            node.subscribe_flag(topic, functools.partial(on_button, topic))
        else:
            node.create_subscription(Joy, topic, on_gamepad, qos.BEST_EFFORT_QUEUED)
