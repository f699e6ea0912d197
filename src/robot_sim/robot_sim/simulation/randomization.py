"""Distractor objects and lighting that no demonstration has. They are rendered, and have no physics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.task import MujocoTask

_DISTRACTOR_COUNT = 6
_MAX_OFFSET = 0.35
"""Meters from the workspace's center, along x and y."""
_MIN_CLEARANCE = 0.16
"""Meters from the task's objects."""
_SHAPES = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_ELLIPSOID, mujoco.mjtGeom.mjGEOM_CYLINDER


class Distractor(NamedTuple):
    """The arguments of `mjv_initGeom`."""

    shape: int
    size: np.ndarray
    position: np.ndarray
    rotation: np.ndarray
    color: np.ndarray


@dataclass(frozen=True)
class DomainRandomization:
    distractors: list[Distractor]
    light_gain: np.ndarray
    """(3,) RGB."""
    light_direction: np.ndarray | None

    @classmethod
    def sample(cls, task: MujocoTask, seed: int, has_clutter: bool, has_random_lighting: bool) -> "DomainRandomization":
        """For the task's current `initial_qpos`."""
        rng = np.random.default_rng([seed, 2])
        gain = rng.uniform(0.85, 1.15, 3) * rng.uniform(0.6, 1.4)
        direction = np.append(rng.uniform(-0.8, 0.8, 2), -1)
        distractors = _sample_distractors(task, rng) if has_clutter else []
        if has_random_lighting:
            return cls(distractors, gain, direction / np.linalg.norm(direction))
        return cls(distractors, np.ones(3), None)

    def alter_scene(self, scene: mujoco.MjvScene) -> None:
        for distractor in self.distractors:
            mujoco.mjv_initGeom(scene.geoms[scene.ngeom], *distractor)
            scene.ngeom += 1
        for light in scene.lights[: scene.nlight]:
            light.ambient = light.ambient * self.light_gain
            light.diffuse = light.diffuse * self.light_gain
            if self.light_direction is not None and not light.headlight:
                light.dir = self.light_direction
                light.type = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL


def _sample_distractors(task: MujocoTask, rng: np.random.Generator) -> list[Distractor]:
    data = mujoco.MjData(task.model)
    data.qpos[:] = task.initial_qpos
    mujoco.mj_kinematics(task.model, data)
    object_positions = np.array([data.body(name).xpos[:2] for name in task.objects])
    distractors: list[Distractor] = []
    while len(distractors) < _DISTRACTOR_COUNT:
        size = rng.uniform(0.015, 0.04, 3)
        yaw = rng.uniform(0, np.pi)
        shape = _SHAPES[rng.integers(3)]
        position = task.workspace_center + np.append(rng.uniform(-_MAX_OFFSET, _MAX_OFFSET, 2), 0)
        position[2] += size[1 if shape == mujoco.mjtGeom.mjGEOM_CYLINDER else 2]
        rotation = np.array([np.cos(yaw), -np.sin(yaw), 0, np.sin(yaw), np.cos(yaw), 0, 0, 0, 1])
        if np.linalg.norm(object_positions - position[:2], axis=1).min() > _MIN_CLEARANCE:
            color = np.append(rng.uniform(0.05, 0.95, 3), 1).astype(np.float32)
            distractors.append(Distractor(shape, size, position, rotation, color))
    return distractors
