"""iris's task: move the wrist camera until it frames a subject as a goal image does."""

import numpy as np

from robot_sim.simulation import scene
from robot_sim.simulation.kinematics import ToolFrame
from robot_sim.simulation.physics import mujoco
from robot_sim.tasks.builtin import BuiltinTask
from robot_sim.tasks.expert import compute_approach_velocity

MAX_DISTANCE = 0.03
MAX_ANGLE = np.radians(5)
MIN_GOAL_DISTANCE = 0.1
"""Meters between the camera's initial and goal positions."""
_SUBJECT_CENTER = np.array([0.0, -0.78, 0.24])
"""The center of the region in which the subject's head is sampled."""
_LENS_OFFSET = (0.0, 0.0, 0.035)
_FIELD_OF_VIEW = 55
_ELBOW_UP = np.array([0.0, 0.4, 1.9, 0.0, -0.6, 0.0])
_ACCELERATION = np.array([0.5, 0.5, 0.5, 0.8, 0.8, 0.8])


class FramingTask(BuiltinTask):
    robot_name = "iris"
    cameras = ("wrist",)
    objects = ("subject",)
    workspace_center = _SUBJECT_CENTER * (1, 1, 0)
    hold_time = 1.0
    is_kinesthetic = True
    goal_qpos: np.ndarray

    def __init__(self) -> None:
        spec = scene.create_scene(self.robot_name)
        _add_background(spec.worldbody)
        subject = spec.worldbody.add_body(name="subject", pos=_SUBJECT_CENTER)
        for axis in (1, 0, 0), (0, 1, 0):
            subject.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
        for shape, size, position, color in (
            (scene.SPHERE, (0.04, 0, 0), (0, 0, 0), (0.95, 0.75, 0.2)),
            (scene.SPHERE, (0.013, 0, 0), (0, 0.043, 0), (0.8, 0.1, 0.1)),
            (scene.BOX, (0.05, 0.05, 0.006), (0, 0, 0.04), (0.1, 0.1, 0.12)),
            (scene.BOX, (0.04, 0.025, 0.1), (0, 0, -0.14), (0.15, 0.3, 0.8)),
            (scene.BOX, (0.09, 0.012, 0.012), (0, 0, -0.07), (0.15, 0.6, 0.3)),
        ):
            subject.add_geom(type=shape, size=size, pos=position, rgba=(*color, 1), contype=0)
        scene.add_camera(spec.body("link_6"), "wrist", _LENS_OFFSET, (0, 0, 1), _FIELD_OF_VIEW, up=(0, 1, 0))
        scene.add_camera(spec.worldbody, "overview", (1.3, 0.35, 0.85), (0, -0.5, 0.28), 40)
        self.model = spec.compile()
        self._lens = ToolFrame(self.model, "link_6", _LENS_OFFSET)

    def sample_initial_state(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        subject_offset = rng.uniform(-0.15, 0.15, 2)
        subject_position = _SUBJECT_CENTER + (*subject_offset, 0)
        while True:
            start = self._sample_view(rng, subject_position)
            goal = self._sample_view(rng, subject_position)
            if self._compute_pose_error(start, goal)[0] > MIN_GOAL_DISTANCE:
                break
        self.initial_qpos = np.append(start, subject_offset)
        self.goal_qpos = np.append(goal, subject_offset)

    def _sample_view(self, rng: np.random.Generator, subject_position: np.ndarray) -> np.ndarray:
        """(6,) joint positions for a level view from 25 to 40 cm, up to 25 degrees aside and 20 above, off center."""
        while True:
            distance, azimuth, elevation = rng.uniform((0.25, -0.44, 0.0), (0.4, 0.44, 0.35))
            direction = np.array(
                [np.sin(azimuth) * np.cos(elevation), -np.cos(azimuth) * np.cos(elevation), -np.sin(elevation)]
            )
            pan, tilt = (azimuth, elevation) + rng.uniform(-0.1, 0.1, 2)
            position = subject_position - distance * direction
            try:
                joints = self._lens.solve_ik(position, (pan, np.pi / 2 + tilt, 0), "zxy", _ELBOW_UP)
            except ValueError:
                continue
            # Away from the joint limits and the singularities.
            if 1.0 < joints[2] < 2.55 and -1.6 < joints[4] < -0.25 and abs(joints[3]) < 1.2:
                return joints

    def _compute_pose_error(self, qpos: np.ndarray, goal_qpos: np.ndarray) -> tuple[float, float]:
        """The distance and the angle between the camera's poses in two states."""
        position, rotation = self._lens.compute_pose(qpos)
        goal_position, goal_rotation = self._lens.compute_pose(goal_qpos)
        angle = np.arccos(np.clip(((rotation * goal_rotation).sum() - 1) / 2, -1, 1))
        return float(np.linalg.norm(position - goal_position)), float(angle)

    def is_success(self, data: mujoco.MjData) -> bool:
        distance, angle = self._compute_pose_error(data.qpos, self.goal_qpos)
        return distance <= MAX_DISTANCE and angle <= MAX_ANGLE

    def plan_demonstration(self, fps: int) -> np.ndarray:
        positions = self.initial_qpos[: scene.ARM_JOINT_COUNT]
        goal = self.goal_qpos[: scene.ARM_JOINT_COUNT]
        velocities = np.zeros(scene.ARM_JOINT_COUNT)
        targets = []
        for _ in range(round(self.time_limit * fps)):
            velocities = compute_approach_velocity(goal - positions, velocities, _ACCELERATION, 2.6, fps)
            positions = positions + velocities / fps
            targets.append(positions)
        return np.array(targets)

    def compute_metrics(self, qpos_history: np.ndarray, fps: int) -> dict[str, float]:
        positions, rotations = map(np.array, zip(*map(self._lens.compute_pose, qpos_history), strict=True))
        subject_position = _SUBJECT_CENTER + (*self.goal_qpos[-2:], 0)
        subject_in_camera = np.einsum("tij,ti->tj", rotations, subject_position - positions)
        half_extent = np.tan(np.radians(_FIELD_OF_VIEW / 2)) * np.array([scene.IMAGE_WIDTH / scene.IMAGE_HEIGHT, 1])
        is_centered = (np.abs(subject_in_camera[:, :2]) <= subject_in_camera[:, 2:] * half_extent / 2).all(axis=1)
        jerk_sum = np.linalg.norm(np.diff(positions, 3, axis=0), axis=1).sum() * fps**3
        distance, angle = self._compute_pose_error(qpos_history[-1], self.goal_qpos)
        return {
            "final_distance": distance,
            "final_degrees": float(np.degrees(angle)),
            "jerk": float(jerk_sum / max(len(positions) - 3, 1)),
            "subject_retention": float(is_centered.mean()),
        }


def _add_background(world: mujoco.MjsBody) -> None:
    """A wall with colored panels, and objects on the floor. They are the same in every episode."""
    rng = np.random.default_rng(0)
    world.add_geom(type=scene.BOX, size=(3, 0.01, 1), pos=(0, -1.6, 1), rgba=(0.85, 0.82, 0.75, 1), contype=0)
    for x in np.linspace(-1.4, 1.4, 9):
        for y, z, size in (-1.58, 0.5, (0.1, 0.01, 0.12)), (-1.3, 0.05, (0.05, 0.05, 0.08)):
            position = (x, y, z) + rng.uniform(-1, 1, 3) * (0.06, 0, 0.3 * z)
            color = rng.uniform(0.1, 0.9, 3)
            shape = scene.BOX if z > 0.1 or rng.random() < 0.5 else scene.SPHERE
            world.add_geom(type=shape, size=size * rng.uniform(0.7, 1.4, 3), pos=position, rgba=(*color, 1), contype=0)
