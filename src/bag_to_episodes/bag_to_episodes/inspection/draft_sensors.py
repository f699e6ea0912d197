"""Drafts a robot file's `sensors` from a bag's topics."""

import math
from collections.abc import Iterator
from typing import Any

from bag_to_episodes.bags.message_types import FLOAT_ARRAY
from bag_to_episodes.inspection.draft_groups import create_name
from bag_to_episodes.inspection.statistics import TopicStatistics
from policy_core.robot.schema import SensorConfig
from policy_core.sensors.vectors import PoseSensor, WrenchSensor

_TIMEOUT_PERIODS = 4


def draft_sensors(topics: dict[str, TopicStatistics], content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Every candidate, by a unique name. `content` is the draft, with its groups and cameras."""
    sensors: dict[str, dict[str, Any]] = {}
    for sensor_type, topic, options in _find_candidates(topics, content):
        sensor: dict[str, Any] = {"type": sensor_type, "topic": topic}
        rate = topics[topic].rate if topic in topics else 0
        if rate and _TIMEOUT_PERIODS / rate > SensorConfig.model_fields["timeout"].default:
            sensor["timeout"] = min(math.ceil(10 * _TIMEOUT_PERIODS / rate) / 10, 10)
        name = sensor_type if sensor_type not in sensors else create_name(topic, sensor_type, sensors)
        sensors[name] = sensor | ({"options": options} if options else {})
    return sensors


def _find_candidates(
    topics: dict[str, TopicStatistics], content: dict[str, Any]
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """A sensor's type, topic and options."""
    command_topics = {group["command"]["topic"] for group in content["groups"].values()}
    for name, topic in topics.items():
        if topic.message_type in WrenchSensor.message_types:
            yield "wrench", name, {}
        elif topic.message_type in PoseSensor.message_types:
            yield "pose", name, {}
        elif topic.message_type == FLOAT_ARRAY and topic.joint_names and name not in command_topics:
            yield "array", name, {"size": len(topic.joint_names)}
    for group in content["groups"].values():
        name = group["state"]["topic"]
        for field_name in "velocity", "effort":
            if name in topics and set(group["joints"]) <= topics[name].joints_by_field[field_name]:
                yield f"joint_{field_name}", name, {"joints": list(group["joints"])}
    for camera in content["cameras"].values():
        if "depth" in camera:
            yield "depth_grid", camera["depth"], {}
