"""How closely and how smoothly recorded motions are followed, compared with Ruckig that looks ahead."""

import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ruckig import InputParameter, OutputParameter, Ruckig

from benchmarks.measure import Row
from policy_core.chunk import Chunk
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import RobotConfig
from policy_core.stamps import SECOND, to_nanoseconds
from trajectory_smoother.offline.stream import generate_chunks, stream_commands

RATE = 250
FPS = 30
_LOOK_AHEADS = 0, 1 / 30, 2 / 30, 0.1, 4 / 30, 0.2, 0.3, 0.45, 0.6
"""Seconds. The baseline takes the one with the lowest error in each case."""
_HARDWARE_VELOCITY = {"j1": 3.141, "j2": 3.141, "j3": 3.316, "j4": 5.41, "j5": 5.41, "j6": 7.33}


@dataclass(frozen=True)
class Case:
    name: str
    robot: RobotConfig
    recording: Chunk
    groups: tuple[str, ...] = ("arm",)
    steps: int = 24
    noise: float = 0.0
    """The standard deviation of an offset per chunk and joint, and of a further one per step."""
    latency: float = 0.0

    def generate_noisy_chunks(self) -> Iterator[Chunk]:
        rng = np.random.default_rng(0)
        for chunk in generate_chunks(self.recording, FPS, self.steps):
            errors = rng.normal(0, self.noise, (1 + self.steps, chunk.positions.shape[1]))
            yield replace(chunk, positions=chunk.positions + errors[0] + errors[1:])


def _create_robot(name: str, uses_hardware_limits: bool) -> RobotConfig:
    content = load_robot(name).model_dump()
    content["smoother"]["rate"] = RATE
    for group in content["groups"].values() if uses_hardware_limits else ():
        for key, joint in group["joints"].items():
            joint |= {"velocity": _HARDWARE_VELOCITY.get(key, joint["velocity"]), "acceleration": 12, "jerk": 500}
    return RobotConfig.model_validate(content)


def _track_with_ruckig(case: Case, tick_count: int, look_ahead: float) -> np.ndarray:
    """(ticks, joints). Groups are planned separately, as in the smoother.

    The target is the latest chunk's position and velocity `look_ahead` seconds on; with 0, its position at rest.
    """
    paths = []
    for name, group in case.robot.groups.items():
        columns = case.robot.columns[name]
        joint_count = len(group.joints)
        chunks = case.generate_noisy_chunks()
        ruckig = Ruckig(joint_count, 1 / RATE)
        ruckig_input = InputParameter(joint_count)
        ruckig_output = OutputParameter(joint_count)
        ruckig_input.current_position = case.recording.positions[0, columns].tolist()
        ruckig_input.target_position = ruckig_input.current_position
        ruckig_input.max_velocity = group.get_limits("velocity")
        ruckig_input.max_acceleration = group.get_limits("acceleration")
        ruckig_input.max_jerk = group.get_limits("jerk")
        ruckig_input.minimum_duration = look_ahead or None
        max_velocity = 0.99 * group.get_limits("velocity") * bool(look_ahead)
        next_chunk = next(chunks)
        path = []
        for tick in range(tick_count):
            path.append(ruckig_input.current_position)
            while next_chunk.stamp + to_nanoseconds(case.latency) <= tick * SECOND // RATE:
                offsets = look_ahead + np.array([-1, 0, 1]) / FPS
                earlier, target, later = next_chunk.sample_at(tick * SECOND // RATE, offsets)[:, columns]
                ruckig_input.target_position = np.clip(target, *group.get_limits("position").T)
                ruckig_input.target_velocity = np.clip((later - earlier) * FPS / 2, -max_velocity, max_velocity)
                next_chunk = next(chunks)
            ruckig.update(ruckig_input, ruckig_output)
            ruckig_output.pass_to_input(ruckig_input)
        paths.append(path)
    return np.hstack(paths)


def _measure_case(case: Case) -> Iterator[Row]:
    recording = case.recording
    tick_count = int(case.recording.times[-1] * RATE)
    commands = stream_commands(case.robot, recording.positions[0], case.generate_noisy_chunks(), case.latency)
    smoothed_path = [position for _, position in itertools.islice(commands, tick_count)]
    paths = np.array([smoothed_path, *(_track_with_ruckig(case, tick_count, seconds) for seconds in _LOOK_AHEADS)])
    errors = paths - recording.sample_at(0, np.arange(tick_count) / RATE)
    jerks = np.diff(paths, 3, axis=1) * RATE**3
    for group in case.groups:
        columns = case.robot.columns[group]
        error_rms, jerk_rms = (np.sqrt(np.square(x[..., columns]).mean(axis=(1, 2))) for x in (1000 * errors, jerks))
        best = int(error_rms[1:].argmin())
        baseline_name = f"Ruckig, {_LOOK_AHEADS[best]:.2f} s ahead"
        for quantity, costs, unit in ("error", error_rms, "mrad"), ("jerk", jerk_rms, "rad/s^3"):
            name = f"smoother {group} {quantity}{case.name}"
            yield Row(name, float(costs[0]), float(costs[1 + best]), unit, baseline_name)


def _create_cases() -> list[Case]:
    if not (data := os.environ.get("UNDERSTUDY_TEST_DATA")):
        raise UnderstudyError("The smoother's benchmark needs real recordings: set UNDERSTUDY_TEST_DATA")
    episode = json.loads(Path(data, "hyundai-left-joints/episode.json").read_bytes())
    actions = np.array([frame["action"] for frame in episode["frames"][1:]])  # the first step is a jump of 0.41 rad
    default_case = Case("", _create_robot("hyundai_left", True), Chunk(0, np.arange(len(actions)) / FPS, actions))
    cases = [
        replace(default_case, groups=("arm", "hand")),
        replace(default_case, name=", 8-step chunks", steps=8),
        replace(default_case, name=", shipped limits", robot=_create_robot("hyundai_left", False)),
        replace(default_case, name=", 5 mrad noise and 100 ms delay", noise=0.005, latency=0.1),
    ]
    for path in sorted(Path(data, "iris-joints").glob("*.csv")):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        recording = Chunk(0, table[:, 0] - table[0, 0], table[:, 1:])
        cases.append(Case(f", iris {path.stem}", _create_robot("iris", True), recording))
    return cases


def measure_tracking() -> list[Row]:
    return [row for case in _create_cases() for row in _measure_case(case)]
