"""The registry, and the robot file's side of the sensor and command extension points."""

import configparser
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fixtures
from fixtures import SECOND, T0
from plugin_fixtures import WRENCH_SENSOR, enable_plugins
from policy_core.errors import UnderstudyError
from policy_core.files.documents import validate_document
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import RobotConfig
from policy_core.robot.topics import list_recorded_topics
from policy_core.sensors.synchronizer import ObservationSynchronizer

MS = SECOND // 1000
ROOT = Path(__file__).parents[3]


def create_wrench_message(stamp, force):
    header = SimpleNamespace(stamp=SimpleNamespace(sec=stamp // SECOND, nanosec=stamp % SECOND))
    wrench = SimpleNamespace(force=SimpleNamespace(x=force, y=0, z=0), torque=SimpleNamespace(x=0, y=0, z=1))
    return SimpleNamespace(header=header, wrench=wrench)


def add_other_streams(synchronizer, image_stamp, now):
    for name, group in fixtures.create_robot().groups.items():
        synchronizer.joints.update_state(f"/{name}/state", list(group.joints), [0] * len(group.joints), now, now)
    synchronizer.add_image("top", image_stamp, fixtures.create_image(), now)


@pytest.fixture
def wrench_robot():
    with enable_plugins():
        yield load_robot(fixtures.write_robot_file(sensors__wrist=WRENCH_SENSOR | {"options": {"scale": 2}}))


def test_observation_has_the_last_sensor_reading_before_the_image(wrench_robot):
    synchronizer = ObservationSynchronizer(wrench_robot)
    for time in range(0, 101, 20):
        synchronizer.sensors.add_message("wrist", create_wrench_message(T0 + time * MS, time), T0 + time * MS)
    add_other_streams(synchronizer, T0 + 55 * MS, T0 + 100 * MS)
    features = synchronizer.get_latest_observation(T0 + 100 * MS).features
    assert {key: values.tolist() for key, values in features.items()} == {"observation.wrist": [80, 0, 0, 0, 0, 2]}


@pytest.mark.parametrize(("age_ms", "force", "code"), [(260, 1, "stream_stale"), (0, np.nan, "stream_invalid")])
def test_stale_or_invalid_sensor_prevents_observations(wrench_robot, age_ms, force, code):
    synchronizer = ObservationSynchronizer(wrench_robot)
    synchronizer.sensors.add_message("wrist", create_wrench_message(T0, force), T0)
    now = T0 + age_ms * MS
    add_other_streams(synchronizer, now, now)
    assert fixtures.get_codes(synchronizer.get_conditions(now)) == [(code, "/wrist/wrench")]
    assert synchronizer.get_latest_observation(now) is None


def test_recording_requires_the_sensor_topic(wrench_robot):
    assert (["/wrist/wrench"], True) in list_recorded_topics(wrench_robot, "", "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensors__wrist": WRENCH_SENSOR | {"type": "sonar"}}, "sensors.wrist: 'sonar' is not installed .*wrench"),
        ({"sensors__wrist": WRENCH_SENSOR | {"options": {"gain": 2}}}, "sensors.wrist: invalid options .*gain"),
        ({"sensors__wrist": WRENCH_SENSOR | {"type": "depth"}}, "expected a float32 vector"),
        ({"sensors__state": WRENCH_SENSOR}, "observation.state is already in use"),
        ({"groups__arm__command__type": "twist"}, "groups.arm.command.type: 'twist' is not installed .*float_array"),
    ],
)
def test_robot_file_names_an_invalid_extension(change, message):
    with enable_plugins(), pytest.raises(UnderstudyError, match=message):
        load_robot(fixtures.write_robot_file(**change))


def test_embedded_robot_file_validates_without_its_extensions():
    document = fixtures.create_robot_document(sensors__wrist=WRENCH_SENSOR, groups__arm__command__type="twist")
    assert not validate_document(RobotConfig, document, "meta").groups["arm"].gripper_mask.any()


def test_registry_imports_only_the_requested_extension():
    code = (
        "import sys; from policy_core.registry import Registry; Registry.COMMANDS.load_extension('float_array');"
        "print('policy_core.commands.float_array' in sys.modules, 'policy_core.commands.multi_dof' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]


def test_workspace_and_distribution_declare_the_same_entry_points():
    workspace = {}
    for path in ROOT.glob("src/*/setup.cfg"):
        config = configparser.ConfigParser(interpolation=None, default_section="")
        config.read(path)
        for group, lines in config.items("options.entry_points") if "options.entry_points" in config else []:
            if group.startswith("understudy."):
                workspace.setdefault(group, {}).update(line.split(" = ") for line in lines.strip().splitlines())
    assert workspace == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
