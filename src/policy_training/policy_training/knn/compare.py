"""The next-action error of kNN retrieval: by k, under image disturbances, and with a mask-pooled key."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from episode_io.dataset import Episode
from episode_io.media.frames import read_preprocessed_masks
from episode_io.samples import load_cached_frames
from policy_core.cli.console import log_info, track_progress
from policy_core.errors import UnderstudyError
from policy_core.files.documents import read_json
from policy_core.sensors.images import MODEL_SIZE
from policy_evaluation.evaluate import select_held_out_episodes
from policy_models.encoders.storage import read_encoder
from policy_models.knn.bank import Bank
from policy_models.knn.config import KnnConfig
from policy_models.knn.learned_key import load_learned_key
from policy_models.knn.policy import Retriever
from policy_models.metadata import METADATA_FILE, read_metadata
from policy_training.data.augmentations import add_border_clutter, jitter_gain
from policy_training.data.backbone import BackboneConfig
from policy_training.data.feature_cache import FeatureCache
from policy_training.data.sensors import read_sensor_values
from policy_training.data.split import DatasetSplit
from policy_training.encoders.provenance import PROVENANCE_FILE, EncoderProvenance
from policy_training.knn.bank_building import assign_cls_keys, assign_keys, create_bank

NEIGHBOR_COUNTS = 1, 8, 32
CONDITIONS = "clean", "clutter", "shift", "both"
MASK_WEIGHTS = 0.0, 0.25, 0.5, 1.0, 2.0


class Comparison:
    def __init__(self, split: DatasetSplit, stride: int, seed: int) -> None:
        """Every `stride`-th held-out frame is a query. `seed` gives all candidates the same disturbances."""
        if not split.held_out:
            raise UnderstudyError("Too few episodes to hold any out. Pass --holdout 1")
        self._split = split
        self._stride = stride
        self._seed = seed

    def compute_tables(self, candidate: str, include_mask_pooled: bool) -> dict[str, Any]:
        """`candidate` is an encoder's hub name or directory, or a kNN policy's directory."""
        log_info(f"Scoring {candidate}")
        if (Path(candidate) / METADATA_FILE).is_file():
            return self._score_policy(Path(candidate))
        return self._score_encoder(candidate, include_mask_pooled)

    def _score_encoder(self, source: str, include_mask_pooled: bool) -> dict[str, Any]:
        split = self._split
        stride = self._stride
        if (provenance_path := Path(source) / PROVENANCE_FILE).is_file():
            trained_on = read_json(EncoderProvenance, provenance_path).trained_on
            self._require_held_out(source, [x for x in split.held_out if x.fingerprint not in trained_on])
        cache = _create_cache(split, BackboneConfig(source, "cls"))
        config = KnnConfig.create_reference(split.dataset.fps).model_copy(update={"weighting": "softmax_cos"})
        training_features = cache.get_augmented_features(split.training, stride, 0)[:, 0]
        bank = assign_cls_keys(create_bank(split.training, stride, []), training_features)
        query_bank = create_bank(split.held_out, stride, [])
        queries = {
            condition: assign_cls_keys(query_bank, features)
            for condition, features in self._encode_queries(cache, split.held_out).items()
        }
        tables = _compute_error_tables(bank, config, queries)
        if include_mask_pooled:
            tables["mask_pooled"] = self._sweep_mask_weights(source, bank, config, queries["clean"])
        return tables

    def _score_policy(self, directory: Path) -> dict[str, Any]:
        metadata = read_metadata(directory)
        if not (metadata.knn and metadata.encoder):
            raise UnderstudyError(f"{directory} is not a knn_vinn policy with cameras")
        held_out_dataset = replace(self._split.dataset, episodes=self._split.held_out)
        episodes = select_held_out_episodes(directory, metadata, held_out_dataset)
        self._require_held_out(directory, episodes)
        cache = FeatureCache(read_encoder(directory, metadata.encoder), metadata.cameras)
        key = load_learned_key(directory, metadata)
        query_bank = create_bank(episodes, self._stride, metadata.knn.lags)
        sensor_values = read_sensor_values(episodes, metadata.features, metadata.sensor_normalizer)
        queries = {
            condition: assign_keys(query_bank, features, sensor_values, key)
            for condition, features in self._encode_queries(cache, episodes).items()
        }
        return _compute_error_tables(Bank.load(directory, metadata), metadata.knn, queries)

    def _require_held_out(self, candidate: object, untrained_episodes: list[Episode]) -> None:
        if len(untrained_episodes) < len(self._split.held_out):
            raise UnderstudyError(f"{candidate} was trained on some of the held-out episodes. Pass a smaller --holdout")

    def _encode_queries(self, cache: FeatureCache, episodes: list[Episode]) -> dict[str, np.ndarray]:
        """(rows, cameras, tokens, channels) for every one of `CONDITIONS`. Only the first camera is disturbed."""
        frames = load_cached_frames(episodes, cache.cameras, self._stride)
        donors = load_cached_frames(self._split.training, cache.cameras, 10 * self._stride)[:, 0]

        def encode_conditions(row: int) -> Iterator[np.ndarray]:
            rng = np.random.default_rng([self._seed, row])
            clean, *other_images = frames[row]
            cluttered = add_border_clutter(clean, donors[rng.integers(len(donors))], rng)
            gain_seed = rng.integers(2**31)
            shifted = [jitter_gain(image, np.random.default_rng(gain_seed)) for image in (clean, cluttered)]
            for image in clean, cluttered, *shifted:
                yield cache.backend.run(np.stack([image, *other_images]))

        rows = track_progress(range(len(frames)), len(frames), "Encoding queries")
        features = np.array([list(encode_conditions(row)) for row in rows])
        return {condition: features[:, index] for index, condition in enumerate(CONDITIONS)}

    def _sweep_mask_weights(self, source: str, bank: Bank, config: KnnConfig, queries: Bank) -> dict[str, float]:
        first_camera = dict([next(iter(self._split.cameras.items()))])
        cache = _create_cache(replace(self._split, cameras=first_camera), BackboneConfig(source, "grid"))
        bank_tokens = self._pool_masked_tokens(cache, self._split.training)
        query_tokens = self._pool_masked_tokens(cache, self._split.held_out)
        return {
            f"{weight:g}": _compute_error(
                _extend_keys(bank, bank_tokens, weight),
                config,
                _extend_keys(queries, query_tokens, weight),
                NEIGHBOR_COUNTS[-1],
            )
            for weight in MASK_WEIGHTS
        }

    def _pool_masked_tokens(self, cache: FeatureCache, episodes: list[Episode]) -> np.ndarray:
        """(rows, channels) the mean patch token under the foreground mask, at unit length."""
        ((camera, crop),) = cache.cameras.items()
        masks: list[Iterator[np.ndarray]] = []
        for episode in episodes:
            if not episode.has_masks(camera):
                raise UnderstudyError(
                    f"Episode {episode.index} has no masks for {camera}. `understudy mask make` makes them"
                )
            masks.append(read_preprocessed_masks(episode, camera, crop, range(0, len(episode), self._stride)))
        rows = []
        for (tokens,), mask in zip(cache.get_features(episodes, self._stride), itertools.chain(*masks), strict=True):
            grid_size = round(len(tokens) ** 0.5)
            coverage = mask.reshape(grid_size, MODEL_SIZE // grid_size, grid_size, -1).mean(axis=(1, 3)).ravel()
            rows.append((coverage + 1e-6) @ tokens)  # An empty mask gives the whole image's mean.
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def _create_cache(split: DatasetSplit, backbone: BackboneConfig) -> FeatureCache:
    with tempfile.TemporaryDirectory() as directory:
        config = backbone.write_encoder(Path(directory), split)
        assert config
        return FeatureCache(read_encoder(Path(directory), config), split.cameras)


def _extend_keys(bank: Bank, tokens: np.ndarray, weight: float) -> Bank:
    """Append `weight` times the unit-length `tokens` to the keys, and rescale them to unit length."""
    return replace(bank, keys=np.hstack([bank.keys, weight * tokens]) / np.float32(np.hypot(1, weight)))


def _compute_error_tables(bank: Bank, config: KnnConfig, queries: dict[str, Bank]) -> dict[str, Any]:
    errors = {name: _compute_error(bank, config, queries[name], NEIGHBOR_COUNTS[-1]) for name in CONDITIONS}
    return {
        "l1_by_k": {str(count): _compute_error(bank, config, queries["clean"], count) for count in NEIGHBOR_COUNTS},
        "l1_disturbed": errors,
        "rise_percent": {name: 100 * (errors[name] / (errors["clean"] or np.inf) - 1) for name in CONDITIONS[1:]},
    }


def _compute_error(bank: Bank, config: KnnConfig, queries: Bank, neighbor_count: int) -> float:
    """The mean absolute error of the first action."""
    retriever = Retriever(bank, config.model_copy(update={"neighbor_count": neighbor_count}))
    rows = zip(queries.keys, queries.states[queries.frames], queries.state_deltas, strict=True)
    first_actions = [retriever.retrieve_chunk(*row)[0][0] for row in rows]
    return float(np.abs(first_actions - queries.actions[queries.frames]).mean())
