"""Drafts a robot file from a bag's contents."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap

from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.bag_files import BagFiles, find_bags
from bag_to_episodes.bags.message_types import JOINT_STATE
from bag_to_episodes.conversion.sources import create_bag_source
from bag_to_episodes.inspection.draft_groups import PLACEHOLDER_TOPIC, Unit, create_name, draft_groups
from bag_to_episodes.inspection.draft_sensors import draft_sensors
from bag_to_episodes.inspection.statistics import TopicStatistics, collect_topic_statistics
from policy_core.cli.console import escape_control_characters, log_info
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.files.documents import validate_document
from policy_core.robot.schema import SIM_NAMESPACE, RobotConfig
from policy_core.robot.topics import TRANSPORT_SUFFIXES
from policy_core.sensors.cameras import IMAGE_MESSAGE_TYPES

_HEADER = f"""# Drafted from a bag. It serves for convert, train and replay. BEFORE IT DRIVES A ROBOT:
# - Replace every joint's limits with the manufacturer's. These are the bag's range and velocity, with a margin.
# - Check every unit, and every command's topic and type. The bag does not show those that begin {PLACEHOLDER_TOPIC}.
# - A float_array or multi_dof group lists its joints in the order of the recorded commands. Keep that order.
# - Then delete the line `draft: true`. Until then, the smoother does not move a real robot.
"""
_SENSOR_HEADER = (
    "# Uncomment a sensor to make it a policy's input. A topic that repeats the commands must not be one.\n"
)


def suggest_robot(path: Path, excluded_topics: Collection[str] = (), state_unit: Unit | None = None) -> str:
    """YAML text, from the first bag at `path`. Its assumptions and omissions are also logged."""
    if not (bags := find_bags(path)):
        raise UnderstudyError(f"--suggest-robot needs a bag, and {path} holds none")
    warnings = [f"only {bags[0].path}, the first of {len(bags)} bags, was read"] if len(bags) > 1 else []
    with prefix_errors(bags[0].path), Bag(bags[0]) as bag:
        topics = {"/" + name.lstrip("/"): topic for name, topic in collect_topic_statistics(bag).items()}
        excluded_names = {"/" + name.lstrip("/") for name in excluded_topics}
        if unknown_names := sorted(excluded_names - set(topics)):
            raise UnderstudyError(f"--leave-out {unknown_names[0]} names none of its topics: {', '.join(topics)}")
        topics = {name: topic for name, topic in topics.items() if name not in excluded_names}
        content = infer_robot_config(topics, warnings, state_unit)
        sensors = draft_sensors(_select_usable_topics(topics), content)
        if wrenches := {name: sensor for name, sensor in sensors.items() if sensor["type"] == "wrench"}:
            content["sensors"] = wrenches
        warnings += _find_conversion_errors(bag, bags[0], validate_document(RobotConfig, content, "the draft"))
    for text in warnings:
        log_info(f"Note: {text}")
    comments = "".join("# Note: " + escape_control_characters(text).replace("\n", "\\n") + "\n" for text in warnings)
    text = _HEADER + comments + _format_yaml(content)
    if optional_sensors := {name: sensor for name, sensor in sensors.items() if name not in wrenches}:
        lines = _format_yaml({"sensors": optional_sensors}).splitlines(keepends=True)[bool(wrenches) :]
        text += _SENSOR_HEADER + "".join(f"#{line}" for line in lines)
    return text


def _format_yaml(content: dict[str, Any]) -> str:
    yaml = YAML()
    yaml.width = 200
    body = io.StringIO()
    yaml.dump(_apply_flow_style(content), body)
    return body.getvalue()


def _select_usable_topics(topics: dict[str, TopicStatistics]) -> dict[str, TopicStatistics]:
    """By absolute name, without the namespace of a simulation."""
    topics = {"/" + name.lstrip("/"): topic for name, topic in topics.items() if topic.is_usable}
    if all(name.startswith(f"{SIM_NAMESPACE}/") for name, topic in topics.items() if topic.message_type == JOINT_STATE):
        return {name.removeprefix(SIM_NAMESPACE): topic for name, topic in topics.items()}
    return topics


def _find_conversion_errors(bag: Bag, files: BagFiles, robot: RobotConfig) -> list[str]:
    if any(camera.topic.startswith(PLACEHOLDER_TOPIC) for camera in robot.cameras.values()):
        return ["the bag has no usable camera, so it cannot be converted. Fill in the camera's topic"]
    try:
        errors = create_bag_source(bag, files, robot).errors
    except UnderstudyError as error:
        errors = [str(error)]
    return [f"convert refuses this bag: {error}" for error in errors]


def _apply_flow_style(content: dict[str, Any]) -> CommentedMap:
    """Puts every joint, driver and camera on one line."""
    styled = CommentedMap(
        {key: _apply_flow_style(value) if isinstance(value, dict) else value for key, value in content.items()}
    )
    if not any(isinstance(value, dict) for value in content.values()):
        styled.fa.set_flow_style()
    return styled


def infer_robot_config(
    topics: dict[str, TopicStatistics], warnings: list[str], state_unit: Unit | None = None
) -> dict[str, Any]:
    """A robot file's contents. Every assumption and omission is appended to `warnings`."""
    warnings += [
        f"left out {name}: {topic.errors[0]}" for name, topic in topics.items() if topic.errors and not topic.is_usable
    ]
    topics = _select_usable_topics(topics)
    if not (groups := draft_groups(topics, state_unit, warnings)):
        raise UnderstudyError("it has no sensor_msgs/JointState with positions, so no robot can be drafted")
    cameras, rates = _draft_cameras(topics, warnings)
    fps = min(max(round(min(rates, default=30)), 1), 240)
    cameras = cameras or {"camera": {"topic": f"{PLACEHOLDER_TOPIC}/image"}}
    return {"name": "my_arm", "draft": True, "fps": fps, "groups": groups, "cameras": cameras}


def _draft_cameras(topics: dict[str, TopicStatistics], warnings: list[str]) -> tuple[dict[str, Any], list[float]]:
    """The cameras, and their rates. A depth topic is assigned to the camera with the most similar topic name."""
    image_topics = {
        re.sub(f"({'|'.join(TRANSPORT_SUFFIXES[1:])})$", "", name): topic
        for name, topic in topics.items()
        if topic.message_type in IMAGE_MESSAGE_TYPES and not re.search("(^|/)(observation|policy)/", name)
    }
    cameras: dict[str, Any] = {}
    for name in (name for name, topic in image_topics.items() if not topic.is_depth):
        cameras[create_name(name, "camera", cameras)] = {"topic": name}
    for name in (name for name, topic in image_topics.items() if topic.is_depth and cameras):
        camera = max(cameras.values(), key=lambda camera: len({*camera["topic"].split("/")} & {*name.split("/")}))
        if camera.setdefault("depth", name) != name:
            warnings.append(f"left out {name}, since {camera['topic']} has the depth topic {camera['depth']}")
    return cameras, [rate for camera in cameras.values() if (rate := image_topics[camera["topic"]].rate)]
