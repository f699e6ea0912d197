"""Renders the scene's cameras."""

from collections.abc import Iterable

import numpy as np

from robot_sim.simulation.faults import FaultInjector
from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.randomization import DomainRandomization
from robot_sim.simulation.scene import IMAGE_HEIGHT, IMAGE_WIDTH

DEPTH_CAMERA = "depth"
DEPTH_ONLY_GROUP = 3
"""Of the geoms that only `DEPTH_CAMERA` shows."""
_DEPTH_STRIDE = 4


class CameraRenderer:
    """Only the thread that creates an instance may use it."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._data = mujoco.MjData(model)
        self._renderer = mujoco.Renderer(model, IMAGE_HEIGHT, IMAGE_WIDTH)

    def render(
        self,
        qpos: np.ndarray,
        camera_names: Iterable[str],
        randomization: DomainRandomization | None = None,
        fault_injector: FaultInjector | None = None,
    ) -> dict[str, np.ndarray]:
        """By camera, the RGB uint8 (height, width, 3) image of the scene in state `qpos`, (nq,)."""
        self._set_state(qpos)
        if fault_injector:
            fault_injector.alter_scene(self._data)
        images = {}
        for name in camera_names:
            self._renderer.update_scene(self._data, name)
            if randomization:
                randomization.alter_scene(self._renderer.scene)
            images[name] = self._renderer.render()
        return fault_injector.alter_images(images) if fault_injector else images

    def render_foreground_mask(self, qpos: np.ndarray, camera_name: str) -> np.ndarray:
        """uint8 (height, width): 255 on the robot and the task's objects, and 0 elsewhere."""
        self._set_state(qpos)
        self._renderer.update_scene(self._data, camera_name)
        scene = self._renderer.scene
        original_flags = scene.flags.copy()
        scene.flags[[mujoco.mjtRndFlag.mjRND_SEGMENT.value, mujoco.mjtRndFlag.mjRND_IDCOLOR.value]] = True
        for geom in scene.geoms[: scene.ngeom]:  # rendered in the color segid + 1
            geom.segid = 254 if self._model.geom_bodyid[geom.objid] else 0
        mask = np.where(self._renderer.render()[..., 0] == 255, np.uint8(255), np.uint8(0))
        scene.flags[:] = original_flags
        return mask

    def render_depth(self, qpos: np.ndarray) -> np.ndarray:
        """float32 (height, width) meters, at a quarter of the color images' size."""
        self._set_state(qpos)
        option = mujoco.MjvOption()
        option.geomgroup[DEPTH_ONLY_GROUP] = 1
        self._renderer.update_scene(self._data, DEPTH_CAMERA, option)
        self._renderer.enable_depth_rendering()
        meters = self._renderer.render()[::_DEPTH_STRIDE, ::_DEPTH_STRIDE]
        self._renderer.disable_depth_rendering()
        return meters

    def close(self) -> None:
        self._renderer.close()

    def _set_state(self, qpos: np.ndarray) -> None:
        self._data.qpos[:] = qpos
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
