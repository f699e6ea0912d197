"""The whole smoother on seeded, infeasible targets, measured by finite differences of its commands.

UNDERSTUDY_TEST_STEPS sets the total number of periods.
"""

import os

import numpy as np
import pytest

from fixtures import SECOND, T0
from policy_core.chunk import Chunk
from policy_core.robot.schema import RobotConfig
from trajectory_smoother.state_machine import Smoother, SmootherState

STEPS_PER_SEED = 5000
SEED_COUNT = int(os.environ.get("UNDERSTUDY_TEST_STEPS", 20_000)) // STEPS_PER_SEED
NAMES = [f"j{index}" for index in range(8)]


def create_random_robot(rng, rate):
    """Its limits span two orders of magnitude, and its tolerances are so large that every chunk is tracked."""
    joints = {}
    for name in NAMES:
        velocity, acceleration_time, jerk_time, width = np.exp(
            rng.uniform(np.log([0.3, 0.03, 0.02, 0.05]), np.log([8, 1, 0.3, 3]))
        ).tolist()
        lower = rng.uniform(-3, 3)
        joints[name] = {
            "position": [lower, lower + width],
            "velocity": velocity,
            "acceleration": velocity / acceleration_time,
        }
        joints[name] |= {"jerk": velocity / acceleration_time / jerk_time, "home": lower + width / 2}
    group = {"state": {"topic": "/state"}, "command": {"topic": "/command", "type": "float_array"}, "joints": joints}
    group |= {"max_jump": 1e3, "max_tracking_error": 1e3}
    document = {"name": "r", "fps": 30, "groups": {"all": group}, "cameras": {"c": {"topic": "/c"}}}
    return RobotConfig.model_validate(document | {"smoother": {"rate": rate, "ensemble": bool(rng.integers(2))}})


def create_targets(rng, patterns, group, measured, times):
    lower, upper = group.get_limits("position").T
    speed = group.get_limits("velocity")
    noise = rng.normal(size=(len(times), len(measured)))
    offsets = times[:, None]
    choices = [
        measured + 3 * speed * offsets,
        measured - 3 * speed * offsets,
        upper + 1,
        lower + 0.01,
        upper,
        measured + 1e-15,
    ]
    choices += [
        measured + noise,
        measured + noise[0],
        measured + 0.01 * noise,
        np.where(offsets > 0.2, lower, upper),
        measured + 50 * noise,
    ]
    return np.choose(patterns, np.broadcast_arrays(*choices, offsets))


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_commands_stay_within_every_limit(seed):
    rng = np.random.default_rng(seed)
    rate = (100, 250, 50, 500)[seed % 4]
    robot = create_random_robot(rng, rate)
    group = robot.groups["all"]
    smoother = Smoother(robot)
    lower, upper = group.get_limits("position").T
    measured = rng.uniform(lower, upper)
    path = []
    states = set()
    next_chunk_time = 0
    next_change_time = 0
    planning_failure_count = 0
    for now in range(T0, T0 + STEPS_PER_SEED * SECOND // rate, SECOND // rate):
        smoother.joints.update_state("/state", NAMES, measured, now, now)
        if now >= next_change_time:
            next_change_time = now + rng.uniform(0.05, 2) * SECOND
            patterns = rng.integers(11, size=len(measured))
            if smoother.state is SmootherState.ARMED:
                settings = robot.smoother.model_copy(update={"speed": rng.choice([1, 1, 1, 0.5, 0.05])})
                smoother.reconfigure(robot.model_copy(update={"smoother": settings}))
        smoother.enter_state(SmootherState.ARMED, now)
        if now >= next_chunk_time:
            next_chunk_time = now + (0.7 if rng.random() < 0.01 else rng.uniform(0, 0.15)) * SECOND
            times = np.arange(rng.choice([8, 24, 24, 50])) / 30
            positions = create_targets(rng, patterns, group, measured, times)
            if rng.random() < 0.01:
                positions.flat[rng.integers(positions.size)] = rng.choice([np.nan, np.inf, 1e300])
            smoother.receive_chunk(NAMES, Chunk(now - rng.integers(SECOND // 10), times, positions), now)
        was_armed = smoother.state is SmootherState.ARMED
        if setpoints := smoother.compute_setpoints(now):
            measured = setpoints["all"].positions[0]
        path.append(measured)
        states.add(smoother.state)
        planning_failure_count += was_armed and bool(smoother.fault) and smoother.fault.code == "planning_failed"

    assert planning_failure_count <= 3, "Ruckig may fail on rounding, which is a safe stop, but only rarely"
    path = np.array(path)
    assert (path >= lower - 1e-8).all() and (path <= upper + 1e-8).all()
    assert SmootherState.ARMED in states and np.minimum(path - lower, upper - path).min() < 1e-3, (
        "no command came near a limit"
    )
    for order, quantity in enumerate(["velocity", "acceleration", "jerk"], 1):
        fraction = (np.abs(np.diff(path, order, axis=0)) * rate**order / group.get_limits(quantity)).max()
        assert 0.5 < fraction <= 1 + 1e-4, quantity
