"""Injects a fault into the camera images, which a policy's anomaly detector should report."""

import cv2
import numpy as np

from policy_core.errors import UnderstudyError
from robot_sim.simulation.physics import mujoco
from robot_sim.simulation.task import MujocoTask

_MAX_ONSET_SECONDS = 2.0
_CAMERA_ROTATION = np.radians(10)
_DISPLACEMENT = 0.2
"""Meters."""
_BLUR_SIZE = 0.05
_OCCLUDED_WIDTH = 0.25
_SHADOW_PERIOD = 0.25
"""These three are fractions of the image's width."""


class FaultInjector:
    def __init__(self, fault_type: str, task: MujocoTask, seed: int) -> None:
        """`fault_type` is a value of `--mishap`. `seed` selects the camera or object, and the onset."""
        if fault_type == "swapped" and len(task.cameras) < 2:
            raise UnderstudyError("--mishap swapped needs two cameras, and this robot has one camera")
        rng = np.random.default_rng([seed, 3])
        self._fault_type = fault_type
        self._model = task.model
        self.onset = rng.uniform(0, _MAX_ONSET_SECONDS)
        """Seconds after the episode's start."""
        self._camera_name = str(rng.choice(task.cameras))
        self._object_name = str(rng.choice(task.objects))
        cover_colors = rng.uniform(0, 255, 3) * rng.uniform(0, 1) * rng.uniform(0.6, 1, (3, 3, 1))
        self._cover_image = cover_colors.round().astype(np.uint8)
        axis = np.append(rng.normal(size=2), 0)  # perpendicular to the optical axis
        self._rotation_vector = _CAMERA_ROTATION * axis / np.linalg.norm(axis)
        self._displacement = _DISPLACEMENT * axis / np.linalg.norm(axis)
        self._offset_fraction = rng.random()

    def alter_scene(self, data: mujoco.MjData) -> None:
        """Call it after the forward kinematics of `data`."""
        if self._fault_type == "moved":
            camera = data.camera(self._camera_name)
            camera.xmat = (camera.xmat.reshape(3, 3) @ cv2.Rodrigues(self._rotation_vector)[0]).ravel()
        is_object = self._model.geom_bodyid == self._model.body(self._object_name).id
        if self._fault_type == "missing":
            data.geom_xpos[is_object, 2] = -100
        elif self._fault_type == "displaced":
            data.geom_xpos[is_object] += self._displacement

    def alter_images(self, images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self._fault_type == "swapped":
            return dict(zip(images, reversed(images.values()), strict=True))
        return {name: self._alter_image(x) if name == self._camera_name else x for name, x in images.items()}

    def _alter_image(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        column_fractions = np.arange(width)[:, None] / width
        cover = cv2.resize(self._cover_image, (width, height))
        match self._fault_type:
            case "covered":
                return cover
            case "blurred":
                return cv2.blur(image, (round(_BLUR_SIZE * width),) * 2)
            case "occluded":
                left = self._offset_fraction * (1 - _OCCLUDED_WIDTH)
                return np.where((column_fractions >= left) & (column_fractions < left + _OCCLUDED_WIDTH), cover, image)
            case "shadowed":
                return np.where(
                    (column_fractions / _SHADOW_PERIOD + self._offset_fraction) % 1 < 0.5, image // 2, image
                )
        return image
