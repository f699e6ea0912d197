"""Any number of synthetic keys, with the statistics of an encoder's real ones."""

import numpy as np

from policy_models.knn.bank import Bank

EPISODE_LENGTH = 500


def generate_keys(bank: Bank, row_count: int, seed: int) -> np.ndarray:
    """(row_count, dimensions) unit vectors: an autoregressive process with the mean, covariance and autocorrelation
    of `bank.keys`, restarted every `EPISODE_LENGTH` rows.
    """
    rng = np.random.default_rng(seed)
    mean = bank.keys.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(bank.keys.T))
    std = np.sqrt(variances.clip(1e-12))
    steps = np.diff((bank.keys - mean) @ axes / std, axis=0)[np.diff(bank.episodes) == 0]
    correlation = (1 - steps.var(axis=0) / 2).clip(0, 1).astype(np.float32)
    projection = (axes * std).T.astype(np.float32)
    keys = np.empty((-(-row_count // EPISODE_LENGTH), EPISODE_LENGTH, len(mean)), np.float32)
    latent = rng.standard_normal(keys[:, 0].shape, np.float32)
    for frame_index in range(EPISODE_LENGTH):
        latent = correlation * latent + np.sqrt(1 - correlation**2) * rng.standard_normal(latent.shape, np.float32)
        frame_keys = mean + latent @ projection
        keys[:, frame_index] = frame_keys / np.linalg.norm(frame_keys, axis=1, keepdims=True)
    return keys.reshape(-1, len(mean))[:row_count]
