"""farm_uf850's task: stack three cubes that lie in separate regions of the table."""

import itertools

import numpy as np

from robot_sim.simulation import scene
from robot_sim.simulation.kinematics import ToolFrame
from robot_sim.simulation.physics import mujoco
from robot_sim.tasks.builtin import BuiltinTask
from robot_sim.tasks.expert import compute_approach_velocity

CUBE_SIZE = 0.04
_CUBES = {
    "blue": ((0.15, 0.3, 0.85), (0.45, 0.0)),
    "red": ((0.85, 0.15, 0.1), (0.45, 0.25)),
    "green": ((0.15, 0.65, 0.25), (0.45, -0.25)),
}
"""The color and the region's center, in the order that the expert stacks them. The table's top is at z = 0."""
_TOOL_POINT = (0.0, 0.0, 0.172)
_ELBOW_UP = np.array([0.0, -0.3, -0.8, 0.0, -0.5, 0.0])
GRIPPER_OPEN = 0.0
GRIPPER_CLOSED = 0.85
_GRIP_TIME = 0.45
_TRANSIT_HEIGHT = 0.15
_ACCELERATION = np.array([1.0, 1.0, 1.0, 3.0])
"""Of x, y, z and yaw: what the arm can follow within its built-in limits."""


class StackTask(BuiltinTask):
    """A pose is (4,): x, y, z and yaw."""

    robot_name = "farm_uf850"
    cameras = ("base", "wrist")
    objects = tuple(_CUBES)
    workspace_center = np.array([0.45, 0.0, 0.0])
    time_limit = 25.0
    hold_time = 1.0

    def __init__(self) -> None:
        spec = scene.create_scene(self.robot_name, floor_height=-0.4)
        world = spec.worldbody
        world.add_geom(type=scene.BOX, size=(0.55, 0.7, 0.2), pos=(0.35, 0, -0.2), rgba=(0.8, 0.74, 0.62, 1))
        for name, (color, _) in _CUBES.items():
            cube = world.add_body(name=name)
            cube.add_freejoint(name=name)
            cube.add_geom(type=scene.BOX, size=(CUBE_SIZE / 2,) * 3, density=700, rgba=(*color, 1))
        scene.add_camera(world, "base", (1.05, 0, 0.55), (0.45, 0, 0.04), 42)
        scene.add_camera(spec.body("link_6"), "wrist", (0.1, 0, 0.05), (0.02, 0, 0.21), 70, up=(1, 0, 0))
        scene.add_camera(world, "overview", (1.5, -1.0, 0.8), (0.3, 0, 0.3), 38)
        self.model = spec.compile()
        self._tool_frame = ToolFrame(self.model, "link_6", _TOOL_POINT)

    def sample_initial_state(self, seed: int) -> None:
        self._seed = seed
        noise = np.random.default_rng(seed).uniform(-1, 1, (4, 4))
        mean_poses = np.array([(*center, CUBE_SIZE / 2, 0) for _, center in _CUBES.values()])
        self.cube_poses = mean_poses + noise[:3] * (0.075, 0.075, 0, np.radians(20))
        self.hand_pose = (0.45, 0, 0.2, 0) + noise[3] * (0.08, 0.1, 0.04, np.radians(12))
        cube_qpos = [(x, y, z, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)) for x, y, z, yaw in self.cube_poses]
        self.initial_qpos = np.concatenate([self._solve_ik(self.hand_pose, _ELBOW_UP), [GRIPPER_OPEN] * 4, *cube_qpos])

    def is_success(self, data: mujoco.MjData) -> bool:
        """The cubes are stacked, in any order, and the robot touches none of them."""
        if _count_stacked_cubes(data.qpos) < len(_CUBES) - 1:
            return False
        body_ids = self.model.geom_bodyid[data.contact.geom]
        contact_pairs = [{self.model.body(body_id).name for body_id in pair} for pair in body_ids]
        return all(pair <= {"world", *_CUBES} for pair in contact_pairs if pair & set(_CUBES))

    def compute_metrics(self, qpos_history: np.ndarray, fps: int) -> dict[str, float]:
        return {"cubes_placed": _count_stacked_cubes(qpos_history[-1])}

    def plan_demonstration(self, fps: int) -> np.ndarray:
        """The expert aims with an error and corrects it, as a person does, and grasps slightly off center."""
        rng = np.random.default_rng([self._seed, 1])
        planner = _HandPlanner(self.hand_pose, fps)
        for level, cube_pose in enumerate(self.cube_poses[1:], 1):
            lateral_error, height_error = rng.normal(size=2) * (0.004, 0.002)
            for pose, clearance, gripper_target in (
                (cube_pose, 0.035, GRIPPER_CLOSED),
                (self.cube_poses[0] + (0, 0, level * CUBE_SIZE + 0.003, 0), 0.02, GRIPPER_OPEN),
            ):
                pose = pose + (lateral_error * np.cos(pose[3]), lateral_error * np.sin(pose[3]), height_error, 0)
                planner.descend_to(pose + (0, 0, clearance, 0) + rng.normal(size=4) * (0.015, 0.015, 0, 0.1), 0.02)
                planner.descend_to(pose, 0.004, clearance)
                planner.set_gripper_and_lift(pose, gripper_target)
        for _ in range(2 * fps):
            planner.step_towards(np.array([*pose[:2], 0.2, pose[3]]))
        arm_positions = itertools.accumulate(
            planner.waypoints, lambda guess, waypoint: self._solve_ik(waypoint, guess), initial=self.initial_qpos
        )
        return np.column_stack([list(arm_positions)[1:], np.array(planner.waypoints)[:, 4]])

    def _solve_ik(self, hand_pose: np.ndarray, initial_guess: np.ndarray) -> np.ndarray:
        return self._tool_frame.solve_ik(hand_pose[:3], (hand_pose[3], np.pi, 0), "zxy", initial_guess)


def _count_stacked_cubes(qpos: np.ndarray) -> int:
    """The number of cubes that stand on another, counting up from the table."""
    positions = qpos[-7 * len(_CUBES) :].reshape(-1, 7)[:, :3]
    is_at_level = np.abs(positions[:, 2:] - CUBE_SIZE * (0.5 + np.arange(len(_CUBES)))) < 0.003
    is_aligned = np.linalg.norm(positions[:, None, :2] - positions[:, :2], axis=2) < CUBE_SIZE * 0.75
    is_stacked = [
        (is_aligned & np.outer(is_at_level[:, level], is_at_level[:, level - 1])).any()
        for level in range(1, len(_CUBES))
    ]
    return int(np.cumprod(is_stacked).sum())


class _HandPlanner:
    def __init__(self, hand_pose: np.ndarray, fps: int) -> None:
        self._hand_pose = hand_pose
        self._velocity = np.zeros(4)
        self._fps = fps
        self._gripper_position = GRIPPER_OPEN
        self._gripper_target = GRIPPER_OPEN
        self.waypoints: list[np.ndarray] = []
        """(5,) for every frame: the hand's pose and the gripper's position."""

    def step_towards(self, goal: np.ndarray) -> None:
        self._velocity = compute_approach_velocity(
            goal - self._hand_pose, self._velocity, _ACCELERATION, 4.5, self._fps
        )
        self._hand_pose = self._hand_pose + self._velocity / self._fps
        max_step = (GRIPPER_CLOSED - GRIPPER_OPEN) / (_GRIP_TIME * self._fps)
        self._gripper_position += np.clip(self._gripper_target - self._gripper_position, -max_step, max_step)
        self.waypoints.append(np.append(self._hand_pose, self._gripper_position))

    def descend_to(self, goal: np.ndarray, tolerance: float, max_clearance: float = _TRANSIT_HEIGHT) -> None:
        """The clearance above `goal` is proportional to the horizontal distance from it."""
        while np.linalg.norm((goal - self._hand_pose)[:3]) > tolerance:
            distance = np.linalg.norm((goal - self._hand_pose)[:2])
            clearance = np.clip(
                2.5 * (distance - max(tolerance, 0.006)), 0, min(max_clearance, _TRANSIT_HEIGHT - goal[2])
            )
            self.step_towards(goal + (0, 0, clearance, 0))

    def set_gripper_and_lift(self, hand_pose: np.ndarray, gripper_target: float) -> None:
        self._gripper_target = gripper_target
        while abs(self._gripper_position - gripper_target) > 0.15:
            self.step_towards(hand_pose)
        while self._hand_pose[2] < hand_pose[2] + 0.03:
            self.step_towards(hand_pose + (0, 0, 0.1, 0))
