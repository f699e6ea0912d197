"""Sends observations to worker.py, at the sizes that the checkpoint was trained on."""

import multiprocessing
import os
import subprocess
import sys
import weakref
from collections import deque
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND
from policy_models.base import BasePolicy, PolicyInputs
from policy_models.history import HistoryBuffer
from policy_models.lerobot.checkpoint import STATE_KEY, Checkpoint

PYTHON_VARIABLE = "UNDERSTUDY_LEROBOT_PYTHON"
_INSTALL_HINT = f"`./run lerobot` installs LeRobot, or set {PYTHON_VARIABLE} to a Python that has it"
_MAX_ASPECT_CHANGE = 0.01


def _stop_worker(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


class LeRobotPolicy(BasePolicy):
    def __init__(self, directory: Path, checkpoint: Checkpoint) -> None:
        super().__init__(directory)
        self.model_seconds = 0.0
        """What LeRobot's own code took of the last prediction."""
        self._image_keys = {name: checkpoint.find_image_key(name) for name in self.card.cameras}
        self._lags = range(checkpoint.config.n_obs_steps - 1, -1, -1)
        self._history = HistoryBuffer(self.card.fps, self._lags)
        self._earlier_calls: deque[tuple[int, dict[str, np.ndarray]]] = deque(maxlen=len(self._lags))
        self._start_worker()
        self._description = self._call_worker(str(checkpoint.directory.resolve()), [])
        # The first call is slow, and reveals an input that the checkpoint needs and that this adapter lacks.
        images = {name: np.zeros((*size, 3), np.uint8) for name, size in self.card.image_sizes.items()}
        features = {feature.key: np.zeros(feature.shape) for feature in self.card.features}
        self.predict(Observation(images, np.mean(self.card.action_range, axis=1), features=features, task="warm up"))
        self.reset()

    @property
    def backend_description(self) -> str:
        return self._description

    def reset(self) -> None:
        self._history.clear()
        self._earlier_calls.clear()

    def compute_targets(self, inputs: PolicyInputs, observation: Observation) -> np.ndarray:
        if observation.is_preprocessed:
            raise UnderstudyError("a LeRobot policy needs images at the cameras' sizes")
        if self.card.needs_task and not observation.task:
            raise UnderstudyError(f"the policy needs a task, such as '{self.card.tasks[0]}'")
        features = {spec.key: np.asarray(observation.features[spec.key], np.float32) for spec in self.card.features}
        states = self._history.get_earlier_states(observation).astype(np.float32)
        frames = [
            {STATE_KEY: state, **features}
            | {key: self._resize_image(name, images[name]) for name, key in self._image_keys.items()}
            for state, images in zip(states, self._get_image_history(observation), strict=True)
        ]
        layouts = [{key: (array.shape, array.dtype.name) for key, array in frame.items()} for frame in frames]
        task = observation.task or next(iter(self.card.tasks), "")
        arrays = [array for frame in frames for array in frame.values()]
        data, self.model_seconds = self._call_worker((layouts, task), arrays)
        targets = np.frombuffer(data, np.float32).reshape(-1, len(self.card.joint_names))
        if not np.isfinite(targets).all():
            raise UnderstudyError("the LeRobot policy computed NaN or infinity")
        return targets.astype(float)

    def _get_image_history(self, observation: Observation) -> list[dict[str, np.ndarray]]:
        """For every lag: from the observation's own history, or else from the nearest earlier call."""
        if get_earlier_images := observation.get_earlier_images:
            return [get_earlier_images(lag) if lag else observation.images for lag in self._lags]
        calls = self._earlier_calls
        period = round(SECOND / self.card.fps)
        stamp = observation.stamp or (calls[-1][0] if calls else 0) + period
        calls.append((stamp, observation.images))
        return [min(calls, key=lambda call: abs(stamp - lag * period - call[0]))[1] for lag in self._lags]

    def _resize_image(self, camera: str, image: np.ndarray) -> np.ndarray:
        height, width = self.card.image_sizes[camera]
        if abs(image.shape[1] * height / (image.shape[0] * width) - 1) > _MAX_ASPECT_CHANGE:
            raise UnderstudyError(
                f"camera {camera} gives {image.shape[1]}x{image.shape[0]} images, "
                f"and the policy was trained on {width}x{height}, another aspect ratio"
            )
        if image.shape[:2] == (height, width):
            return image
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)

    def _start_worker(self) -> None:
        python = os.environ.get(PYTHON_VARIABLE) or sys.executable
        self._connection, worker_connection = multiprocessing.Pipe()
        descriptor = worker_connection.fileno()
        # With -I, neither the working directory nor PYTHONPATH can supply a module.
        command = [python, "-I", str(Path(__file__).with_name("worker.py")), str(descriptor)]
        try:
            with worker_connection:
                process = subprocess.Popen(command, stdout=2, pass_fds=[descriptor], process_group=0)
        except FileNotFoundError:
            raise UnderstudyError(f"There is no {python}. {_INSTALL_HINT}") from None
        weakref.finalize(self, _stop_worker, process)

    def _call_worker(self, request: object, arrays: list[np.ndarray]) -> Any:
        try:
            self._connection.send(request)
            for array in arrays:
                self._connection.send_bytes(np.ascontiguousarray(array).data.cast("B"))
            error_type, result = self._connection.recv()
        except (EOFError, OSError):
            raise UnderstudyError("LeRobot's process has exited") from None
        if error_type:
            hint = f". {_INSTALL_HINT}" if error_type == "ModuleNotFoundError" else ""
            raise UnderstudyError(f"LeRobot failed: {error_type}: {result}{hint}")
        return result
