"""Bags with real image content: two 640x480 cameras that move over photographs, with sensor noise."""

from pathlib import Path

import cv2
import numpy as np
from sklearn.datasets import load_sample_images

from bag_to_episodes.bags.bag_writer import BagWriter
from policy_core.robot.loader import load_robot
from policy_core.stamps import SECOND

ROBOT = load_robot("hyundai_left")
_START_STAMP = 1_700_000_000 * SECOND


class SyntheticFootage:
    def __init__(self) -> None:
        self._photographs = dict(zip(ROBOT.cameras, load_sample_images().images, strict=True))
        self._noise = np.random.default_rng(0).normal(0, 2, (960, 1280, 3)).round().astype(np.int8)

    def render_image(self, camera: str, frame: int) -> np.ndarray:
        time = frame / ROBOT.fps
        transform = cv2.getRotationMatrix2D((320, 213), 6 * np.sin(0.7 * time), 1.35 + 0.15 * np.sin(0.5 * time))
        transform[:, 2] += 40 * np.sin(1.1 * time), 27 + 15 * np.cos(0.9 * time)
        image = cv2.warpAffine(self._photographs[camera], transform, (640, 480), borderMode=cv2.BORDER_REFLECT)
        y, x = np.random.default_rng(frame).integers(480, size=2)
        return cv2.add(image, self._noise[y : y + 480, x : x + 640], dtype=cv2.CV_8U)

    def write_bag(self, path: Path, seconds: int, uses_jpeg: bool = False) -> Path:
        """Joint states and commands come at 90 Hz."""
        with BagWriter(path) as bag:
            for tick in range(3 * seconds * ROBOT.fps):
                stamp = _START_STAMP + tick * SECOND // (3 * ROBOT.fps)
                for group in ROBOT.groups.values():
                    names = list(group.joints)
                    centers = group.get_limits("position").mean(axis=1)
                    positions = centers + 0.2 * np.sin(tick / 90 + np.arange(len(names)))
                    bag.write_joint_state(group.state.topic, stamp, names, positions)
                    bag.write_trajectory(group.command.topic, stamp, names, np.zeros(1), positions[None] + 0.01)
                for name, camera in ROBOT.cameras.items() if tick % 3 == 0 else ():
                    topic = f"{camera.topic}/compressed" if uses_jpeg else camera.topic
                    bag.write_image(topic, stamp, self.render_image(name, tick // 3))
        return path
