"""Forward kinematics of a URDF, through MuJoCo."""

from xml.etree import ElementTree

import mujoco
import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig


class KinematicModel:
    """`joint_positions` are (joints,), in the robot file's units. Results are in meters, in the URDF's root frame."""

    def __init__(self, urdf: str, robot: RobotConfig) -> None:
        try:
            root = ElementTree.fromstring(urdf)
            for link in root.findall("link"):
                link[:] = []  # kinematics needs no meshes, whose paths only rviz can resolve
            root[:] = [element for element in root if element.tag in ("link", "joint")]
            spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"))
            spec.compiler.fusestatic = False
            spec.compiler.boundmass = 1
            spec.compiler.boundinertia = 1
            model = spec.compile()
        except (ElementTree.ParseError, ValueError) as error:
            raise UnderstudyError(f"the URDF cannot be read: {' '.join(str(error).split())}") from None
        self._model = model
        self._data = mujoco.MjData(model)
        self._link_names = [link.get("name", "") for link in root.findall("link")]
        self._scales = robot.scales
        addresses = {model.joint(index).name: model.jnt_qposadr[index] for index in range(model.njnt)}
        self._columns = [column for column, name in enumerate(robot.joint_names) if name in addresses]
        self._addresses = [addresses[robot.joint_names[column]] for column in self._columns]
        self._mimics = [
            (addresses[equality.name1], addresses[equality.name2], equality.data[:2].copy())
            for equality in spec.equalities
        ]
        arm_joints = list(next(iter(robot.groups.values())).joints)
        if missing_joints := [name for name in arm_joints if name not in addresses]:
            raise UnderstudyError(f"the URDF has no joint {', '.join(missing_joints)}")
        last_body_id = max(int(model.joint(name).bodyid[0]) for name in arm_joints)
        self._tool_link = robot.monitor.tool or model.body(last_body_id).name
        if self._tool_link not in self._link_names:
            raise UnderstudyError(f"the URDF has no link {self._tool_link}. It has: {', '.join(self._link_names)}")

    def compute_link_poses(self, joint_positions: np.ndarray) -> dict[str, tuple[list[float], list[float]]]:
        """By link name, its position, and its quaternion as w, x, y, z."""
        self._set_joint_positions(joint_positions)
        bodies = {name: self._data.body(name) for name in self._link_names}
        return {name: (body.xpos.tolist(), body.xquat.tolist()) for name, body in bodies.items()}

    def compute_tool_position(self, joint_positions: np.ndarray) -> list[float]:
        self._set_joint_positions(joint_positions)
        return self._data.body(self._tool_link).xpos.tolist()

    def _set_joint_positions(self, joint_positions: np.ndarray) -> None:
        qpos = self._data.qpos
        qpos[self._addresses] = (joint_positions * self._scales)[self._columns]
        for mimic_address, source_address, (offset, multiplier) in self._mimics:
            qpos[mimic_address] = offset + multiplier * qpos[source_address]
        mujoco.mj_kinematics(self._model, self._data)
