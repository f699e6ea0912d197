"""A policy family from another package, and a sensor as a policy input."""

import json
from dataclasses import replace

import numpy as np
import pytest
import typer

import fixtures
import plugin_fixtures
from episode_io import read
from episode_io.dataset import VectorFeature
from fixtures import call_command, get_joint_positions
from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_core.features import FeatureSpec
from policy_models.adapter import RobotPolicyAdapter
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from policy_models.server.http_app import create_server
from policy_models.stepper import Stepper
from server_fixtures import start_server

WRENCH = FeatureSpec.from_names("observation.wrist", ["fx", "fy", "fz", "tx", "ty", "tz"])
GOALS = [-0.6, -0.4, -0.2, 0.2, 0.4, 0.6, -0.5, 0.5]


@pytest.fixture
def plugins():
    with plugin_fixtures.enable_plugins():
        yield


@pytest.fixture
def linear_policy(plugins, tmp_path):
    result = call_command("train", "linear", fixtures.get_dataset(), "--out", tmp_path / "linear", "--holdout", 2)
    assert (result["episodes"], result["held_out_episodes"], result["parameters"]) == (6, [6, 7], 4 * 30)
    return tmp_path / "linear"


def create_wrench(goal):
    return np.array([100 + 20 * goal, 0, -9.8, 0, 0, 0], np.float32)


@pytest.fixture
def sensor_dataset(monkeypatch):
    """The commands read the dataset with a wrench added. Without images, only the wrench determines the goal."""
    dataset = read.read_dataset(fixtures.get_dataset())
    episodes = [
        replace(
            episode, extra_features={WRENCH.key: VectorFeature(WRENCH.names, np.tile(create_wrench(goal), (40, 1)))}
        )
        for episode, goal in zip(dataset.episodes, GOALS, strict=True)
    ]
    robot = fixtures.create_robot(sensors={"wrist": plugin_fixtures.WRENCH_SENSOR})
    dataset = replace(dataset, episodes=episodes, robot=robot, sensor_features=[WRENCH])
    monkeypatch.setattr(read, "read_dataset", lambda _: dataset)
    return dataset


def train_without_images(method, dataset, directory, *options):
    call_command("train", method, dataset.root, "--out", directory, "--holdout", 2, "--no-images", *options)
    return directory


def assert_follows_the_wrench(policy):
    for goal in -0.5, 0.5:
        policy.reset()
        chunk = policy.predict(Observation({}, get_joint_positions(0), features={WRENCH.key: create_wrench(goal)}))
        assert chunk.positions[9] == pytest.approx(get_joint_positions(0.5, goal), abs=0.12)


def test_external_family_is_inspected_evaluated_and_served(linear_policy):
    description = call_command("inspect", linear_policy, "--robot", fixtures.write_robot_file())
    assert (description["family"], description["chunk_steps"], description["problems"]) == ("linear", 10, [])
    metrics = call_command("eval", linear_policy, fixtures.get_dataset())
    assert (metrics["episodes"], metrics["steps"]) == ([6, 7], 10)
    assert metrics["chunk_l1"] < metrics["stay_still"]["chunk_l1"]
    state = get_joint_positions(0.5)
    with start_server(linear_policy) as send_request:
        assert send_request("/info")[1]["model_id"] == "linear"
        action = send_request("/predict", {"state": state.tolist()})[1]["action"]
    assert action == pytest.approx(Stepper(load_policy(linear_policy)).step(Observation({}, state)))


def test_family_recognizes_a_directory_without_policy_json(linear_policy, monkeypatch):
    from example_plugins.linear_policy import LinearFamily

    metadata = read_metadata(linear_policy)
    (linear_policy / "policy.json").unlink()
    with pytest.raises(UnderstudyError, match="no policy at"):
        load_policy(linear_policy)
    monkeypatch.setattr(LinearFamily, "read_metadata", lambda _, directory: metadata)
    assert call_command("inspect", linear_policy)["family"] == "linear"
    adapter = RobotPolicyAdapter(linear_policy, fixtures.create_robot(), is_simulated=False)
    assert adapter.predict(Observation({}, get_joint_positions(0.5))).positions.shape == (10, 3)


def test_policy_of_a_family_that_is_not_installed_is_described_and_refused(linear_policy):
    path = linear_policy / "policy.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"kind": "other"}))
    assert "'other' is not installed" in call_command("inspect", linear_policy)["problems"][0]
    with pytest.raises(UnderstudyError, match="'other' is not installed"):
        load_policy(linear_policy)


def test_chunk_of_the_wrong_shape_is_refused(linear_policy):
    policy = load_policy(linear_policy)
    policy.compute_targets = lambda *_: np.zeros((10, 1))
    with pytest.raises(UnderstudyError, match=r"Expected \(10, 3\)"):
        policy.predict(Observation({}, np.zeros(3)))


def test_train_refuses_an_unknown_method_and_an_unsupported_flag(plugins, tmp_path):
    with pytest.raises(typer.BadParameter, match=r"knn_vinn, linear"):
        call_command("train", "other", fixtures.get_dataset(), "--out", tmp_path / "policy")
    with pytest.raises(UnderstudyError, match="linear takes no --steps"):
        call_command("train", "linear", fixtures.get_dataset(), "--out", tmp_path / "policy", "--steps", 1)


@pytest.mark.parametrize("method", ["knn_vinn", "patch_policy", "cvae_act"])
def test_builtin_family_follows_a_sensor_without_its_plugin(method, sensor_dataset, tmp_path):
    options = [] if method == "knn_vinn" else ["--steps", 200, "--batch", 16, "--learning-rate", 5e-3]
    directory = train_without_images(method, sensor_dataset, tmp_path / "policy", *options)
    assert_follows_the_wrench(load_policy(directory))
    metrics = call_command("eval", directory, sensor_dataset.root)
    assert metrics["chunk_l1"] < metrics["stay_still"]["chunk_l1"] / 2
    assert call_command("inspect", directory)["sensors"] == [WRENCH.key]


def test_added_demonstration_is_keyed_with_its_sensor(sensor_dataset, tmp_path):
    directory = train_without_images("knn_vinn", sensor_dataset, tmp_path / "policy")
    call_command("bank", "add", directory, sensor_dataset.root, "--episode", 6)
    policy = load_policy(directory)
    policy.predict(Observation({}, get_joint_positions(0), features={WRENCH.key: create_wrench(GOALS[6])}))
    assert (policy.get_neighbors()[0]["epi"], policy.get_neighbors()[0]["frame"]) == (6, 0)


def test_policy_with_a_sensor_is_refused_wherever_the_reading_is_missing(plugins, sensor_dataset, tmp_path):
    directory = train_without_images("linear", sensor_dataset, tmp_path / "policy")
    assert_follows_the_wrench(RobotPolicyAdapter(directory, sensor_dataset.robot, is_simulated=False))
    with pytest.raises(UnderstudyError, match=f"no sensor that gives {WRENCH.key}"):
        RobotPolicyAdapter(directory, fixtures.create_robot(), is_simulated=False)
    policy = load_policy(directory)
    for features in {}, {WRENCH.key: np.zeros(5)}, {WRENCH.key: np.full(6, np.nan)}:
        with pytest.raises(UnderstudyError, match=WRENCH.key):
            policy.predict(Observation({}, np.zeros(3), features=features))
    with pytest.raises(UnderstudyError, match="HTTP API carries no sensor"):
        create_server(Stepper(policy), "")


@pytest.mark.parametrize("arguments", [["knn_vinn", "--preset", "reference"], ["cvae_visual"]])
def test_method_that_cannot_take_a_sensor_refuses_it(arguments, sensor_dataset, tmp_path):
    with pytest.raises(UnderstudyError, match=f"{WRENCH.key} as input. Pass --no-sensors"):
        call_command("train", *arguments, sensor_dataset.root, "--out", tmp_path / "policy")


def test_no_sensors_flag_trains_without_the_sensor(plugins, sensor_dataset, tmp_path):
    directory = train_without_images("linear", sensor_dataset, tmp_path / "policy", "--no-sensors")
    assert "features" not in json.loads((directory / "policy.json").read_text())
