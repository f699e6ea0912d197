"""The kNN policy (VINN): aggregates the actions that followed the most similar demonstration frames."""

from pathlib import Path
from typing import Any

import numpy as np

from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_core.thumbnail import Thumbnail
from policy_models.base import BasePolicy, PolicyInputs
from policy_models.history import HistoryBuffer
from policy_models.knn.aggregation import aggregate_neighbors
from policy_models.knn.bank import Bank, compute_cls_key, serialize_actions
from policy_models.knn.config import KnnConfig
from policy_models.knn.learned_key import load_learned_key
from policy_models.knn.loop_break import LoopBreaker
from policy_models.knn.search import NearestNeighborIndex

_MAX_THUMBNAILS = 4
_NO_FEATURES = np.empty((0, 0, 0), np.float32)


class Retriever:
    """Maps a key to a chunk. It is stateless."""

    def __init__(self, bank: Bank, config: KnnConfig, reduced_precision: bool = True) -> None:
        self.bank = bank
        self.config = config
        self.index = NearestNeighborIndex(bank.keys, config.neighbor_count, reduced_precision)
        self._velocity_gains = np.reshape(config.velocity_gains, (config.steps, len(config.lags)))

    def retrieve_chunk(
        self, key: np.ndarray, state: np.ndarray, state_deltas: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From a (width,) key, a (joints,) state and (lags, joints) deltas.

        Returns:
            (steps, joints) absolute targets, the neighbors' bank rows, nearest first, and their weights.
        """
        bank = self.bank
        rows, _ = self.index.find_nearest(key)
        windows = bank.get_action_windows(rows, self.config.steps, self.config.is_relative)
        # A robot that moves faster than a neighbor did will also travel further.
        windows = windows + self._velocity_gains @ (state_deltas - bank.state_deltas[rows])
        chunk, weights = aggregate_neighbors(self.config, bank.keys[rows] - key, windows)
        return chunk + state if self.config.is_relative else chunk, rows, weights


class KnnPolicy(BasePolicy):
    def __init__(self, directory: str | Path, reduced_precision: bool = True, **overrides: Any) -> None:
        """`overrides` replace fields of the stored `KnnConfig`."""
        super().__init__(directory, reduced_precision)
        if not self.card.knn:
            raise UnderstudyError(f"{directory} holds a {self.card.family} policy")
        self._config = self.card.knn.model_copy(update=overrides)
        self.card = self.card.model_copy(update={"knn": self._config})
        self.bank = Bank.load(Path(directory), self.card)
        self._retriever = Retriever(self.bank, self._config, reduced_precision)
        self._learned_key = load_learned_key(Path(directory), self.card)
        self.reset()

    @property
    def backend_description(self) -> str:
        return f"{super().backend_description}; search: {self._retriever.index.description}"

    def exclude_episodes(self, episode_actions: list[np.ndarray]) -> None:
        """Stop retrieving from the episodes that have these (frames, joints) actions, so that they can be queries."""
        excluded_actions = {action for actions in episode_actions for action in serialize_actions(actions)}
        is_matched = np.array([action in excluded_actions for action in serialize_actions(self.bank.actions)])
        is_excluded = np.bincount(self.bank.episodes, is_matched) > np.bincount(self.bank.episodes) / 2
        if not is_excluded.all():
            self.bank = self.bank.select_frames(~is_excluded[self.bank.episodes])
            self._retriever = Retriever(self.bank, self._config, reduced_precision=False)

    def reset(self) -> None:
        self._history = HistoryBuffer(self.card.fps, self._config.lags)
        self._loop_breaker = LoopBreaker()
        self._neighbor_rows = np.empty(0, int)
        self._neighbor_weights = np.empty(0)

    def get_neighbors(self) -> list[dict[str, Any]]:
        """The last chunk's neighbors, nearest first, with the keys of the HTTP API."""
        rows = self._neighbor_rows
        columns = (
            rows,
            self._neighbor_weights,
            self.bank.episodes[self.bank.frames[rows]],
            self.bank.episode_frames[rows],
        )
        return [
            {"index": row, "weight": weight, "epi": episode, "frame": frame}
            for row, weight, episode, frame in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def get_thumbnails(self) -> list[Thumbnail]:
        thumbnails: dict[int, Thumbnail] = {}
        for neighbor in self.get_neighbors():
            episode = neighbor["epi"]
            demonstration = self.card.demonstrations[episode]
            if demonstration.thumbnail_stride and episode not in thumbnails and len(thumbnails) < _MAX_THUMBNAILS:
                thumbnails[episode] = Thumbnail(
                    episode=episode,
                    frame=neighbor["frame"],
                    sheet=demonstration.fingerprint,
                    tile=neighbor["frame"] // demonstration.thumbnail_stride,
                )
        return list(thumbnails.values())

    def compute_targets(self, inputs: PolicyInputs, observation: Observation) -> np.ndarray:
        config = self._config
        state = inputs.state
        deltas = state - self._history.get_earlier_states(observation)
        features = _NO_FEATURES if inputs.image_features is None else inputs.image_features
        if self._learned_key:
            (key,) = self._learned_key.compute_keys(
                features[None], state[None], inputs.sensor_values[None], deltas[None]
            )
        else:
            key = compute_cls_key(features)
        chunk, self._neighbor_rows, self._neighbor_weights = self._retriever.retrieve_chunk(key, state, deltas)
        best_frame = self.bank.frames[self._neighbor_rows[0]]
        if config.loop_break and (
            offset := self._loop_breaker.update_offset(self.bank.episodes[best_frame], best_frame)
        ):
            (window,) = self.bank.get_action_windows(self._neighbor_rows[:1], len(chunk), config.is_relative, offset)
            return window + state if config.is_relative else window.astype(float)
        return chunk
