import numpy as np
import pytest

from policy_models.knn import search
from policy_models.knn.aggregation import aggregate_neighbors
from policy_models.knn.config import KnnConfig
from policy_models.knn.search import NearestNeighborIndex, create_torch_scorer


def create_keys_and_queries():
    """Like real embeddings: far from the origin, close to one another, and of low rank."""
    rng = np.random.default_rng(0)
    keys = (5 + rng.normal(size=(6000, 12)) @ rng.normal(size=(12, 256)) / 20).astype(np.float32)
    return keys, keys[:20] + rng.normal(size=(20, 256)).astype(np.float32) / 20


KEYS, QUERIES = create_keys_and_queries()


def find_exact_neighbors(query):
    distances = np.linalg.norm(KEYS.astype(float) - query, axis=1)
    return np.argsort(distances)[:32], np.sort(distances)[:32]


@pytest.fixture(autouse=True)
def disable_cuda(monkeypatch):
    monkeypatch.setattr(search, "has_cuda", lambda: False)


@pytest.mark.parametrize("reduced_precision", [True, False])
def test_index_finds_the_exact_neighbors(reduced_precision):
    index = NearestNeighborIndex(KEYS, 32, reduced_precision)
    assert index.description.startswith("int8 in 64") == reduced_precision
    for query in QUERIES:
        rows, distances = index.find_nearest(query)
        expected_rows, expected_distances = find_exact_neighbors(query)
        assert set(rows) == set(expected_rows) and distances == pytest.approx(expected_distances, rel=1e-5)


def test_torch_scorer_ranks_the_exact_neighbors_first():
    scores = create_torch_scorer(KEYS, "cpu")(QUERIES[0])
    assert set(np.argsort(scores)[:64]) >= set(find_exact_neighbors(QUERIES[0])[0])


def test_index_finds_the_exact_neighbors_among_isotropic_keys():
    keys, queries = np.split(np.random.default_rng(1).normal(size=(6020, 256)).astype(np.float32), [6000])
    index = NearestNeighborIndex(keys, 32)
    for query in queries:
        assert set(index.find_nearest(query)[0]) == set(np.argsort(np.linalg.norm(keys - query, axis=1))[:32])


def test_index_with_fewer_rows_than_neighbors_returns_every_row():
    assert sorted(NearestNeighborIndex(KEYS[:5], 32).find_nearest(QUERIES[0])[0]) == [0, 1, 2, 3, 4]


def test_local_linear_aggregation_is_unbiased_on_a_linear_function():
    offsets = np.random.default_rng(0).uniform(-0.2, 1, (96, 3))
    offsets = offsets[np.argsort(np.linalg.norm(offsets, axis=1))]
    config = KnnConfig.create_default(20).model_copy(update={"ridge": 0.003})
    action_windows = (2 + offsets @ [1, 2, 3])[:, None, None]
    assert aggregate_neighbors(config, offsets, action_windows)[0] == pytest.approx(2, abs=0.03)


def test_local_linear_aggregation_ignores_a_minority_of_outliers():
    action_windows = np.array([0, 9, 0, 0, 0, 9, 0, 0.0])[:, None, None]
    assert aggregate_neighbors(KnnConfig.create_default(20), np.zeros((8, 2)), action_windows)[0] == 0
