"""hyundai_left's task: grasp a hook that lies anywhere in a region of the table, and lift it."""

import itertools
from collections.abc import Iterator

import numpy as np

from robot_sim.simulation import scene
from robot_sim.simulation.kinematics import ToolFrame
from robot_sim.simulation.physics import mujoco
from robot_sim.tasks.builtin import BuiltinTask
from robot_sim.tasks.expert import compute_approach_velocity

TABLE_CENTER = np.array([1.15, 0.0, 0.25])
"""Of its top surface."""
HOOK_RADIUS = 0.017
LIFT_HEIGHT = 0.10
_HOOK_CENTERLINE = [(0, -0.055), (0, 0.055), (0.012, 0.085), (0.04, 0.1), (0.07, 0.09), (0.08, 0.065)]
"""In the table's plane: a shank along y, then the bend."""

_PINCH_POINT = (0.0976, -0.008, 0.0733)
_TILT = 0.2
"""Radians by which the fingers point below the horizontal, with the palm down."""
_ELBOW_UP = np.array([0.0, 1.1, -0.5, 0.0, 0.8, 0.0])
_HOVER_HEIGHT = 0.07
_CLOSING_TIME = 0.6
_ACCELERATION = np.array([0.3, 0.3, 0.3, 0.8])
"""Of x, y, z and yaw: what the arm can follow within its built-in limits."""
_MAX_APPROACH_ERROR = 0.025
_MAX_YAW_ERROR = 0.12
"""Meters, horizontally, and radians, for an open hand that is less than `_MIN_CLEARANCE` above the hook."""
_MIN_CLEARANCE = 0.085
_MAX_GRASP_ERROR = 0.045
_OPERATOR_CLOSING_TIME = 0.7
"""The smoother cannot look ahead along a leader's motion, so the fingers need longer."""
_HANDBACK_HEIGHT = 0.08


def _create_hand_positions(thumb: tuple[float, float], finger: tuple[float, float, float]) -> np.ndarray:
    """(20,) with the thumb opposite three equally bent fingers, and the little finger straight."""
    return np.array([-0.2, 1.57, *thumb, *[0.0, *finger] * 3, 0.0, 0.0, 0.0, 0.0])


OPEN_HAND = _create_hand_positions((0.22, -0.7), (0.32, 0.38, 0.34))
CLOSED_HAND = _create_hand_positions((-1.05, -0.7), (1.35, 0.65, 0.05))


def _get_closed_fraction(joint_positions: np.ndarray) -> float:
    """0 for `OPEN_HAND` and 1 for `CLOSED_HAND`."""
    travel = CLOSED_HAND - OPEN_HAND
    finger_positions = joint_positions[scene.ARM_JOINT_COUNT :][: len(travel)]
    return float((finger_positions - OPEN_HAND) @ travel / (travel @ travel))


def _get_hook_pose(data: mujoco.MjData) -> np.ndarray:
    hook = data.body("hook")
    shank_direction = hook.xmat[1::3]
    return np.append(hook.xpos, np.arctan(-shank_direction[0] / shank_direction[1]))


class HookTask(BuiltinTask):
    """A pose is (4,): x, y, z and yaw."""

    robot_name = "hyundai_left"
    cameras = ("front", "wrist")
    objects = ("hook",)
    workspace_center = TABLE_CENTER
    hold_time = 0.5

    def __init__(self) -> None:
        spec = scene.create_scene(self.robot_name)
        world = spec.worldbody
        world.add_geom(type=scene.BOX, size=(0.45, 0.6, 0.2), pos=TABLE_CENTER - (0, 0, 0.2), rgba=(0.8, 0.74, 0.62, 1))
        hook = world.add_body(name="hook")
        hook.add_freejoint(name="hook")
        for start, end in itertools.pairwise(_HOOK_CENTERLINE):
            ends = *start, 0, *end, 0
            hook.add_geom(
                type=scene.CAPSULE, fromto=ends, size=(HOOK_RADIUS, 0, 0), density=500, rgba=(0.85, 0.22, 0.1, 1)
            )
        scene.add_camera(world, "front", TABLE_CENTER + (0.45, -0.55, 0.45), TABLE_CENTER + (0, 0, 0.1), 40)
        scene.add_camera(spec.body("palm"), "wrist", (-0.03, -0.13, 0.075), (0.17, 0, 0.085), 75, up=(-1, 0, 0))
        scene.add_camera(world, "overview", (2.4, -1.9, 1.4), (0.75, 0, 0.65), 38)
        self.model = spec.compile()
        self._pinch_frame = ToolFrame(self.model, "palm", _PINCH_POINT)

    def sample_initial_state(self, seed: int) -> None:
        table_pose = np.append(TABLE_CENTER, 0.0)
        noise = np.random.default_rng(seed).uniform(-1, 1, (2, 4))
        self.hook_pose = table_pose + (0, 0, HOOK_RADIUS, 0) + noise[0] * (0.12, 0.12, 0, np.radians(20))
        self.hand_pose = table_pose + (0, 0, 0.22, 0) + noise[1] * (0.08, 0.08, 0.04, np.radians(12))
        self._aiming_error = np.random.default_rng([seed, 1]).normal(size=4) * (0.02, 0.02, 0, 0.06)
        quaternion = np.cos(self.hook_pose[3] / 2), 0, 0, np.sin(self.hook_pose[3] / 2)
        arm_positions = self._solve_ik(self.hand_pose, _ELBOW_UP)
        self.initial_qpos = np.concatenate([arm_positions, OPEN_HAND, self.hook_pose[:3], quaternion])

    def is_success(self, data: mujoco.MjData) -> bool:
        """The hook is `LIFT_HEIGHT` above the table, and touches two links of the hand and nothing else."""
        hook = data.body("hook")
        if hook.xipos[2] < TABLE_CENTER[2] + HOOK_RADIUS + LIFT_HEIGHT:
            return False
        contact_pairs = self.model.geom_bodyid[data.contact.geom]
        body_ids = contact_pairs[(contact_pairs == hook.id).any(axis=1)].ravel()
        body_names = {self.model.body(body_id).name for body_id in body_ids} - {"hook"}
        return len(body_names) >= 2 and all(name.startswith(("finger", "palm")) for name in body_names)

    def plan_demonstration(self, fps: int) -> np.ndarray:
        """The expert aims with an error, as a person does, and corrects it during the descent."""
        steps = self._plan_grasp(self.initial_qpos, self.hand_pose, self.hook_pose, self._aiming_error, fps)
        return np.array([targets for targets, _ in steps])

    def is_about_to_fail(self, data: mujoco.MjData) -> bool:
        """The hand descends beside the hook, or has closed without it."""
        offset = self._get_hand_pose(data.qpos) - _get_hook_pose(data)
        if _get_closed_fraction(data.qpos) > 0.2:
            return bool(np.linalg.norm(offset[:3]) > _MAX_GRASP_ERROR)
        is_misaligned = np.linalg.norm(offset[:2]) > _MAX_APPROACH_ERROR or abs(offset[3]) > _MAX_YAW_ERROR
        return bool(offset[2] < _MIN_CLEARANCE and is_misaligned)

    def is_on_course(self, data: mujoco.MjData) -> bool:
        return bool(data.body("hook").xipos[2] > TABLE_CENTER[2] + HOOK_RADIUS + _HANDBACK_HEIGHT)

    def plan_correction(self, data: mujoco.MjData, commanded: np.ndarray, fps: int) -> np.ndarray:
        hand_pose = self._get_hand_pose(commanded)
        hook_pose = _get_hook_pose(data)
        is_held = _get_closed_fraction(commanded) > 0.8 and not self.is_about_to_fail(data)
        if is_held:
            hook_pose = hand_pose
        plan = []
        steps = self._plan_grasp(commanded, hand_pose, hook_pose, np.zeros(4), fps, _OPERATOR_CLOSING_TIME, is_held)
        for targets, height in steps:
            plan.append(targets)
            if height > 2 * LIFT_HEIGHT - 0.01:
                break
        # The fingers, and the hand's tilt, start where the policy left them.
        weights = np.interp(np.arange(len(plan)) / fps, (0, _CLOSING_TIME), (1, 0))
        return plan + np.outer(weights**2 * (3 - 2 * weights), commanded - plan[0])

    def _plan_grasp(
        self,
        arm_positions: np.ndarray,
        hand_pose: np.ndarray,
        hook_pose: np.ndarray,
        aiming_error: np.ndarray,
        fps: int,
        closing_time: float = _CLOSING_TIME,
        is_held: bool = False,
    ) -> Iterator[tuple[np.ndarray, float]]:
        """For every frame, the (joints,) targets and the height by which the hook has been lifted."""
        velocity = np.zeros(4)
        closed_fraction = float(is_held)
        for _ in range(round(self.time_limit * fps)):
            offset = hand_pose - hook_pose
            if closed_fraction or np.linalg.norm(offset[:3]) < 0.012:
                closed_fraction = min(closed_fraction + 1 / (closing_time * fps), 1.0)
                goal = hook_pose + (0, 0, 0.2 if closed_fraction > 0.8 else 0, 0)
            else:
                if offset[2] <= _HOVER_HEIGHT + 0.03:
                    aiming_error = np.zeros(4)
                goal = hook_pose + aiming_error
                goal[2] += np.clip(2.5 * (np.linalg.norm(offset[:2]) - 0.012), 0, _HOVER_HEIGHT)
            velocity = compute_approach_velocity(goal - hand_pose, velocity, _ACCELERATION, 2.6, fps)
            hand_pose = hand_pose + velocity / fps
            arm_positions = self._solve_ik(hand_pose, arm_positions)
            finger_positions = OPEN_HAND + closed_fraction * (CLOSED_HAND - OPEN_HAND)
            yield np.concatenate([arm_positions, finger_positions]), offset[2] if closed_fraction else 0.0

    def _get_hand_pose(self, joint_positions: np.ndarray) -> np.ndarray:
        position, rotation = self._pinch_frame.compute_pose(joint_positions)
        return np.append(position, np.arctan2(-rotation[0, 1], rotation[1, 1]))

    def _solve_ik(self, hand_pose: np.ndarray, initial_guess: np.ndarray) -> np.ndarray:
        return self._pinch_frame.solve_ik(hand_pose[:3], (hand_pose[3], np.pi / 2 + _TILT, 0), "zyx", initial_guess)
