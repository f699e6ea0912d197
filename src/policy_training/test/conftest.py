import pytest

import fixtures
from policy_training.data import feature_cache


@pytest.fixture
def reference_policy():
    """The directory of a kNN policy of the reference preset."""
    return fixtures.get_knn_policy(is_reference=True, reduced_precision=False)


@pytest.fixture
def decoded_indices(monkeypatch):
    """Collects the index of every episode that the feature cache decodes."""
    indices = []
    read_frames = feature_cache.read_preprocessed_frames

    def record_episode(episode, *arguments):
        indices.append(episode.index)
        return read_frames(episode, *arguments)

    monkeypatch.setattr(feature_cache, "read_preprocessed_frames", record_episode)
    return indices
