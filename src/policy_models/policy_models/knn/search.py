"""Nearest neighbors by Euclidean distance: an approximate pass over all rows, then an exact one over a shortlist."""

from collections.abc import Callable

import numpy as np

from policy_models.backends.devices import has_cuda
from policy_models.backends.openvino_runtime import compile_for_cpu, list_native_precisions, ops, ov

MAX_EXACT_SIZE = 1_000_000
"""Array elements, not rows. Up to this size, an exact pass alone is as fast."""
_PCA_WIDTHS = 64, 128, 256
_PCA_SAMPLE_SIZE = 10_000
_PROBE_COUNT = 32
_PROBE_EXCLUSION_RADIUS = 300
_TARGET_RECALL = 0.995
_SHORTLIST_MARGIN = 1.5
_BLOCK_SIZE = 8192
_RERANK_COST = 30
"""The cost of an element in the exact pass, whose rows are scattered in memory, relative to the approximate pass."""

ScoreFunction = Callable[[np.ndarray], np.ndarray]
"""Maps a (width,) query to (rows,) scores that increase with distance."""


class NearestNeighborIndex:
    def __init__(self, keys: np.ndarray, neighbor_count: int, reduced_precision: bool = True) -> None:
        """`keys` is (rows, width) float32."""
        self._keys = keys
        self._neighbor_count = min(neighbor_count, len(keys))
        half_squared_norms = np.einsum("ij,ij->i", keys, keys) / 2
        # einsum, because BLAS leaves threads spinning that would slow the encoder.
        self._compute_scores: ScoreFunction = lambda query: half_squared_norms - np.einsum("ij,j->i", keys, query)
        self._shortlist_size = min(self._neighbor_count + 16, len(keys))
        self.description = "exact"
        if keys.size > MAX_EXACT_SIZE and reduced_precision:
            if has_cuda():
                self._compute_scores = create_torch_scorer(keys, "cuda")
                self.description = "exact, on CUDA"
            else:
                self._select_approximation(half_squared_norms)

    def _select_approximation(self, half_squared_norms: np.ndarray) -> None:
        """Select the PCA width with the lowest cost, given the shortlist that it needs to reach `_TARGET_RECALL`.

        Bank rows serve as probe queries. Their adjacent rows are excluded, since a live query has no such matches.
        """
        keys = self._keys
        row_count, width = keys.shape
        probes = np.linspace(0, row_count - 1, _PROBE_COUNT).astype(int)
        radius = min(_PROBE_EXCLUSION_RADIUS, row_count // 8)

        def exclude_adjacent_rows(scores: np.ndarray, probe: int) -> np.ndarray:
            scores[max(probe - radius, 0) : probe + radius + 1] = np.inf
            return scores

        count = self._neighbor_count
        true_neighbors = [
            np.argpartition(exclude_adjacent_rows(scores, probe), count - 1)[:count].copy()
            for scores, probe in zip(half_squared_norms - keys[probes] @ keys.T, probes, strict=True)
        ]
        sample = keys[:: row_count // _PCA_SAMPLE_SIZE + 1]
        center = sample.mean(axis=0)
        axes = np.linalg.eigh((sample - center).T @ (sample - center))[1][:, ::-1]
        min_cost = 4 * row_count * width  # The exact pass, at four bytes per element.
        for pca_width in [*(candidate for candidate in _PCA_WIDTHS if candidate < width), width]:
            if row_count * pca_width >= min_cost:
                break
            scorer = create_int8_scorer(keys, center, np.ascontiguousarray(axes[:, :pca_width]))
            ranks = []
            for probe, neighbors in zip(probes, true_neighbors, strict=True):
                approximate_scores = exclude_adjacent_rows(scorer(keys[probe]), probe)
                ranks.append(np.searchsorted(np.sort(approximate_scores), approximate_scores[neighbors], side="right"))
            size = min(int(_SHORTLIST_MARGIN * np.quantile(ranks, _TARGET_RECALL)) + count + radius // 4, row_count)
            if (cost := row_count * pca_width + _RERANK_COST * size * width) < min_cost:
                min_cost = cost
                self._compute_scores = scorer
                self._shortlist_size = size
                self.description = f"int8 in {pca_width} dimensions, then exact over {size} rows"

    def find_nearest(self, query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (neighbors,) rows and distances for a (width,) `query`, nearest first."""
        scores = self._compute_scores(query)
        last_rank = self._shortlist_size - 1
        rows = np.flatnonzero(scores <= np.partition(scores, last_rank)[last_rank])
        offsets = self._keys[rows]
        offsets -= query
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        order = np.argsort(distances, kind="stable")[: self._neighbor_count]
        return rows[order], distances[order]


def create_int8_scorer(keys: np.ndarray, center: np.ndarray, axes: np.ndarray) -> ScoreFunction:
    """Score in int8 along (width, count) `axes`. The pass is memory-bound, so its time is proportional to its bytes."""
    codes = np.empty((len(keys), axes.shape[1]), np.int8)
    scales = np.empty(len(keys), np.float32)
    half_squared_norms = np.empty(len(keys), np.float32)
    # Without VNNI, sums of 8-bit products saturate at 16 bits unless one factor has 7. Every CPU with bf16 has VNNI.
    max_code = 127 if "bf16" in list_native_precisions() else 63
    for start in range(0, len(keys), _BLOCK_SIZE):
        rows = np.s_[start : start + _BLOCK_SIZE]
        block = (keys[rows] - center) @ axes
        scales[rows] = _compute_scales(block, max_code)
        codes[rows] = np.rint(block / scales[rows, None])
        half_squared_norms[rows] = np.square(codes[rows] * scales[rows, None]).sum(axis=1) / 2
    query_parameter = ops.parameter([1, axes.shape[1]], np.float32)
    # In this form OpenVINO multiplies the integers directly, and does not expand the bank to floats.
    quantized_query = ops.fake_quantize(query_parameter, *np.array([-128, 127, -128, 127], np.float32), 256)
    bank = ops.multiply(ops.convert(ops.constant(codes), np.float32), scales[:, None])
    model = ov.Model([ops.matmul(quantized_query, bank, False, True)], [query_parameter])
    compute_products = compile_for_cpu(model, "f32")

    def compute_scores(query: np.ndarray) -> np.ndarray:
        projected = np.einsum("i,ij->j", query - center, axes)[None]
        scale = _compute_scales(projected)
        scores = compute_products(projected / scale)[0]
        scores *= -scale
        scores += half_squared_norms
        return scores

    return compute_scores


def _compute_scales(rows: np.ndarray, max_code: int = 127) -> np.ndarray:
    """The quantization step of every row."""
    return np.maximum(np.abs(rows).max(axis=1), 1e-20) / max_code


def create_torch_scorer(keys: np.ndarray, device: str) -> ScoreFunction:
    """Score exactly, on `device`."""
    import torch

    bank = torch.tensor(keys, device=device)
    half_squared_norms = bank.square().sum(dim=1) / 2
    return lambda query: (half_squared_norms - bank @ torch.tensor(query, device=device)).cpu().numpy()
