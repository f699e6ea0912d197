"""The 32 nearest keys, compared with FAISS."""

import time

import faiss
import numpy as np

from benchmarks.measure import Row, compare_timings
from benchmarks.models import reference
from benchmarks.models.embeddings import EPISODE_LENGTH, generate_keys
from policy_core.cli.console import log_info
from policy_models.knn.search import NearestNeighborIndex

_NEIGHBOR_COUNT = 32
_QUERY_COUNT = 100
_MIN_RECALL = 0.99


def measure_search() -> list[Row]:
    bank = reference.load_trained_bank()
    # Every query is from a separate episode, which is in no bank.
    queries = generate_keys(bank, _QUERY_COUNT * EPISODE_LENGTH, seed=1)[::EPISODE_LENGTH].copy()
    rows = []
    for row_count in reference.BANK_ROW_COUNT, 1_000_000:
        rows += _compare_indexes(generate_keys(bank, row_count, seed=0), queries)
    return rows


def _compare_indexes(keys: np.ndarray, queries: np.ndarray) -> list[Row]:
    start = time.perf_counter()
    index = NearestNeighborIndex(keys, _NEIGHBOR_COUNT)
    build_seconds = time.perf_counter() - start
    flat_index = faiss.IndexFlatIP(keys.shape[1])
    flat_index.add(keys)
    exact_neighbors = flat_index.search(queries, _NEIGHBOR_COUNT)[1]

    def compute_recall(neighbors: list[np.ndarray] | np.ndarray) -> float:
        return float(np.mean([np.isin(*pair) for pair in zip(exact_neighbors, neighbors, strict=True)]))

    def compare_with_faiss(name: str, faiss_index: faiss.Index) -> Row:
        return compare_timings(
            name,
            lambda i: index.find_nearest(queries[i]),
            lambda i: faiss_index.search(queries[i][None], _NEIGHBOR_COUNT),
            f"FAISS {type(faiss_index).__name__}",
        )

    recall = compute_recall([index.find_nearest(query)[0] for query in queries])
    log_info(f"{len(keys):,} rows: {index.description}; recall {recall:.2%}; built in {build_seconds:.1f} s")
    name = f"knn_search, {len(keys):,}"
    rows = [compare_with_faiss(name, flat_index)]
    flat_index.reset()
    start = time.perf_counter()
    hnsw_index = faiss.IndexHNSWFlat(keys.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
    hnsw_index.add(keys)
    rows.append(Row(f"{name}, building HNSW", build_seconds, time.perf_counter() - start, "s", "FAISS IndexHNSWFlat"))
    hnsw_index.hnsw.efSearch = _NEIGHBOR_COUNT
    while True:
        hnsw_recall = compute_recall(hnsw_index.search(queries, _NEIGHBOR_COUNT)[1])
        if hnsw_recall >= _MIN_RECALL or hnsw_index.hnsw.efSearch >= 4096:
            break
        hnsw_index.hnsw.efSearch *= 2
    log_info(f"HNSW: recall {hnsw_recall:.2%} at efSearch {hnsw_index.hnsw.efSearch}")
    return [*rows, compare_with_faiss(f"{name}, HNSW", hnsw_index)]
