"""Forward and inverse kinematics of a six-joint arm, in meters and radians."""

import numpy as np

from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.scene import ARM_JOINT_COUNT, Vector

_MAX_ITERATIONS = 80
_MAX_STEP = 0.2


class ToolFrame:
    """A point that is fixed in one of the robot's bodies."""

    def __init__(self, model: mujoco.MjModel, body_name: str, offset: Vector) -> None:
        self._model = model
        self._data = mujoco.MjData(model)
        self._body = self._data.body(body_name)
        self._offset = np.array(offset)

    def compute_pose(self, joint_positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point's (3,) position and its body's (3, 3) rotation, from the first six `joint_positions`."""
        self._data.qpos[:ARM_JOINT_COUNT] = joint_positions[:ARM_JOINT_COUNT]
        mujoco.mj_kinematics(self._model, self._data)
        rotation = self._body.xmat.reshape(3, 3).copy()
        return self._body.xpos + rotation @ self._offset, rotation

    def solve_ik(self, position: Vector, euler_angles: Vector, axes: str, initial_guess: np.ndarray) -> np.ndarray:
        """(6,) the solution nearest to `initial_guess`. `euler_angles` are intrinsic, about `axes` such as "zyx"."""
        target_quaternion = np.empty(4)
        rotation_error = np.empty(3)
        jacobian = np.empty((6, self._model.nv))
        mujoco.mju_euler2Quat(target_quaternion, np.array(euler_angles, float), axes)
        joint_positions = initial_guess[:ARM_JOINT_COUNT].astype(float)
        for _ in range(_MAX_ITERATIONS):
            point, rotation = self.compute_pose(joint_positions)
            mujoco.mju_subQuat(rotation_error, target_quaternion, self._body.xquat)
            error = np.concatenate([position - point, rotation @ rotation_error])
            if np.abs(error).max() < 1e-6:
                return joint_positions
            mujoco.mj_comPos(self._model, self._data)
            mujoco.mj_jac(self._model, self._data, jacobian[:3], jacobian[3:], point, self._body.id)
            step = np.linalg.solve(jacobian[:, :ARM_JOINT_COUNT], error)
            joint_positions += step / max(np.abs(step).max() / _MAX_STEP, 1)
        raise ValueError(f"Inverse kinematics did not converge for position {position}")
