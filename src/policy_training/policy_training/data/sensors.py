"""Sensor readings as training inputs. They match `PolicyInputs.sensor_values` at run time."""

from collections.abc import Sequence

import numpy as np

from episode_io.dataset import Episode
from policy_core.errors import UnderstudyError
from policy_core.features import FeatureSpec
from policy_models.normalizer import Normalizer


def fit_sensor_normalizer(episodes: list[Episode], features: Sequence[FeatureSpec]) -> Normalizer | None:
    """Every sensor is fitted separately, since their units differ. None without `features`."""
    if not features:
        return None
    normalizers = [Normalizer.from_samples(read_sensor_values(episodes, [feature], None)) for feature in features]
    return Normalizer(
        mean=[mean for normalizer in normalizers for mean in normalizer.mean],
        scale=[scale for normalizer in normalizers for scale in normalizer.scale],
    )


def read_sensor_values(
    episodes: list[Episode], features: Sequence[FeatureSpec], normalizer: Normalizer | None
) -> np.ndarray:
    """float32 (frames of all episodes, sensor size). Without `features`, it has no columns."""
    columns = [np.empty((sum(map(len, episodes)), 0), np.float32)]
    for feature in features:
        for episode in episodes:
            if not np.isfinite(episode.extra_features[feature.key].values).all():
                raise UnderstudyError(f"Episode {episode.index} has a value of {feature.key} that is not finite")
        columns.append(np.concatenate([episode.extra_features[feature.key].values for episode in episodes]))
    values = np.hstack(columns, dtype=np.float32)
    return normalizer.normalize_and_clip(values) if normalizer else values
