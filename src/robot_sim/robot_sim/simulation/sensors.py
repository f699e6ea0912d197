"""The messages of a simulated force-torque sensor and depth camera, with the errors that real ones have."""

from typing import Any

import cv2
import numpy as np

from bag_to_episodes.bags.message_types import IMAGE, create_message
from policy_core.commands.interface import encode_header
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.depth import to_millimeters
from policy_core.sensors.vectors import WrenchSensor
from robot_sim.simulation.cameras import CameraRenderer
from robot_sim.simulation.task import MujocoTask

_WRENCH_SCALES = np.array([1, 1, 1, 0.05, 0.05, 0.05])
_BIAS_STD = 15.0
_FORCE_NOISE_STD = 0.3
_DEPTH_NOISE_STD = 0.003
_HOLE_FRACTION = 0.1


class SensorSimulator:
    """For one episode. A message depends only on the state and the stamp."""

    def __init__(self, robot: RobotConfig, task: MujocoTask, renderer: CameraRenderer, seed: int) -> None:
        if unsupported := [name for name, config in robot.sensors.items() if config.type not in task.sensor_types]:
            raise UnderstudyError(f"The task does not simulate the robot file's sensors: {', '.join(unsupported)}")
        self._robot = robot
        self._task = task
        self._renderer = renderer
        self._seed = seed
        self._initial_qpos = task.initial_qpos

    def create_message(self, name: str, qpos: np.ndarray, stamp: int) -> Any:
        header = encode_header(stamp, create_message)
        rng = np.random.default_rng([self._seed, stamp])
        if self._robot.sensors[name].type == "wrench":
            errors = np.random.default_rng([self._seed, 2]).normal(0, _BIAS_STD, 6) + rng.normal(0, _FORCE_NOISE_STD, 6)
            values = self._task.compute_wrench(qpos, self._initial_qpos) + _WRENCH_SCALES * errors
            force, torque = (
                create_message("geometry_msgs/msg/Vector3", x=x, y=y, z=z) for x, y, z in values.reshape(2, 3).tolist()
            )
            wrench = create_message("geometry_msgs/msg/Wrench", force=force, torque=torque)
            return create_message(WrenchSensor.message_types[0], header=header, wrench=wrench)
        meters = self._renderer.render_depth(qpos)
        height, width = meters.shape
        is_hole = cv2.resize(rng.random((height // 8, width // 8)), (width, height), interpolation=0) < _HOLE_FRACTION
        image = to_millimeters(np.where(is_hole, 0, meters + rng.normal(0, _DEPTH_NOISE_STD, meters.shape)))
        geometry = {"height": height, "width": width, "step": 2 * width}
        return create_message(IMAGE, header=header, encoding="16UC1", data=image.view(np.uint8).ravel(), **geometry)
