"""Inference with Patch Policy and the IRIS networks."""

from pathlib import Path

import numpy as np

from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_core.sensors.images import preprocess_image
from policy_models.base import ENCODER_ROLE, NETWORK_ROLE, BasePolicy, PolicyInputs
from policy_models.history import HistoryBuffer
from policy_models.networks.noise import NoiseSchedule
from policy_models.networks.storage import pack_inputs, read_network


class NetworkPolicy(BasePolicy):
    def __init__(self, directory: str | Path, reduced_precision: bool = True) -> None:
        super().__init__(directory, reduced_precision)
        if not self.card.network:
            raise UnderstudyError(f"{directory} holds a {self.card.family} policy")
        self._config = self.card.network
        artifact = read_network(Path(directory), self._config)
        self._add_artifact(NETWORK_ROLE, artifact, reduced_precision)
        # It holds features, not images, so that every frame is encoded once.
        self._history = HistoryBuffer(self.card.fps, range(self._config.architecture.history - 1, -1, -1))
        self._noise = NoiseSchedule(self._config.initial_noise_size)
        self._goal: np.ndarray | None = None
        self._goal_features = np.zeros(self._config.feature_shape[1:], np.float32)

    def reset(self) -> None:
        self._history.clear()
        self._noise = NoiseSchedule(self._config.initial_noise_size)
        self._goal = None

    def get_goal_features(self) -> np.ndarray | None:
        return self._goal_features if self.card.needs_goal else None

    def compute_targets(self, inputs: PolicyInputs, observation: Observation) -> np.ndarray:
        config = self._config
        state = inputs.state
        if self.card.needs_goal:
            self._update_goal(observation.goal)
        features = np.zeros(1) if inputs.image_features is None else inputs.image_features.ravel()
        row = np.concatenate([features, state, inputs.sensor_values], dtype=np.float32)
        window = self._history.add_row(observation.stamp, row) if config.architecture.history > 1 else row[None]
        feature_window, state_window, sensor_window = np.split(window, [len(features), len(features) + len(state)], 1)
        state_input = np.hstack([config.state.normalize_and_clip(state_window), sensor_window])
        noise = self._noise.get_noise(observation.stamp, config.state.normalize_and_clip(state))
        outputs = self.backends[NETWORK_ROLE].run(pack_inputs(feature_window, self._goal_features, state_input, noise))
        return config.action.denormalize_values(outputs.reshape(-1, len(state))) + np.where(config.relative, state, 0)

    def _update_goal(self, goal: np.ndarray | None) -> None:
        if goal is None:
            raise UnderstudyError("this policy needs a goal image")
        if self._goal is None or not np.array_equal(goal, self._goal):
            image = preprocess_image(goal, next(iter(self.card.cameras.values())))
            # The exported encoder has a fixed batch size: one image per camera.
            self._goal_features = self.backends[ENCODER_ROLE].run(np.stack([image] * len(self.card.cameras)))[0]
            self._goal = goal.copy()
