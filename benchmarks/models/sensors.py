"""Every family on the task `press`: with a wrench, with depth, and with neither."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row
from policy_core.robot.loader import load_robot
from tools.launching import run_understudy

_SENSORS = {"wrench": {"type": "wrench", "topic": "/wrench"}, "depth": {"type": "depth_grid", "topic": "/depth"}}
_DEMONSTRATION_COUNT = 40
_EPISODE_COUNT = 50
_TRAINING_OPTIONS = {
    "knn_vinn": (),
    "patch_policy": ("--steps", 1200),
    "cvae_act": ("--steps", 1200, "--no-images"),  # The task has no goal image.
}


def _write_robot_file(path: Path, sensor_names: list[str]) -> Path:
    """farm_uf850 with one camera. JSON is YAML."""
    robot = load_robot("farm_uf850").model_dump(exclude_defaults=True, exclude={"cameras": {"wrist"}})
    path.write_text(json.dumps(robot | {"sensors": {name: _SENSORS[name] for name in sensor_names}}))
    return path


def _measure_failures(directory: Path, family: str, sensor_names: list[str]) -> float:
    """In percent."""
    variant = directory / "_".join([family, *sensor_names])
    variant.mkdir()
    robot = _write_robot_file(variant / "robot.yaml", sensor_names)
    exclusions = [f"--leave-out=observation.{name}" for name in _SENSORS if name not in sensor_names]
    run_understudy("convert", directory / "dataset", "--robot", robot, "--out", variant / "dataset", *exclusions)
    run_understudy("train", family, variant / "dataset", "--out", variant / "policy", *_TRAINING_OPTIONS[family])
    options = "--task", "press", "--robot", robot, "--episodes", _EPISODE_COUNT
    return 100 * (1 - run_understudy("sim", "rollout", variant / "policy", *options)["success_rate"])


def measure_sensors() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        robot = _write_robot_file(directory / "robot.yaml", list(_SENSORS))
        options = "--task", "press", "--episodes", _DEMONSTRATION_COUNT, "--no-masks"
        run_understudy("sim", "record", "--robot", robot, "--out", directory / "bags", *options)
        run_understudy("convert", directory / "bags", "--robot", robot, "--out", directory / "dataset")
        for family in _TRAINING_OPTIONS:
            baseline = _measure_failures(directory, family, [])
            for sensor in _SENSORS:
                yield Row(
                    f"{family} failures, {sensor}",
                    _measure_failures(directory, family, [sensor]),
                    baseline,
                    "%",
                    "no sensor",
                )
