"""Fits the default kNN policy, and selects its settings on some of the training episodes.

Where images predict the future motion well, a weakly regularized regression through the neighbors is best. Where they
do not, the key's network overfits, and the regression needs a larger ridge.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from policy_models.knn.bank import Bank
from policy_models.knn.config import KnnConfig
from policy_models.knn.flow_motion import FlowMotion
from policy_models.knn.learned_key import LearnedKey, MotionNetwork
from policy_models.knn.policy import Retriever
from policy_models.stepper import KNN_HORIZON
from policy_training.knn.key_training import KeyInputs, clamp_std, compute_principal_axes

KEY_WIDTH = 24
_CANDIDATES = (96, 0.003), (96, 0.1), (32, 10.0)
"""The neighbor count and the ridge. The first is used if there are too few episodes to compare them."""
_MAX_QUERIES = 200
_MAX_GAIN_ROWS = 1000
_GAIN_NEIGHBOR_COUNT = 16
_BLOCK_SIZE = 256


def fit_retrieval(
    inputs: KeyInputs,
    bank: Bank,
    config: KnnConfig,
    neighbor_count: int | None,
    is_query_episode: np.ndarray,
    fit_network: Callable[[np.ndarray], MotionNetwork | FlowMotion],
) -> tuple[LearnedKey, Bank, KnnConfig]:
    """Return the key, `bank` with its keys, and the tuned `config`. `neighbor_count` is tuned too, if it is None.

    Args:
        is_query_episode: bool, by episode: those whose error selects the settings.
        fit_network: It takes the bank rows that it may train on.
    """

    def fit_key(training_rows: np.ndarray) -> tuple[LearnedKey, Bank]:
        network = fit_network(training_rows)
        components = _compute_components(network, inputs, bank)
        projection = _fit_projection(components[training_rows], bank, inputs.sensor_values.shape[1])
        return LearnedKey(network, projection), replace(bank, keys=components @ projection)

    candidates = [
        config.model_copy(update={"neighbor_count": neighbor_count or count, "ridge": ridge})
        for count, ridge in _CANDIDATES
    ]
    config = candidates[0]
    if is_query_episode.any():
        is_query_frame = is_query_episode[bank.episodes]
        config = _select_config(fit_key(np.flatnonzero(~is_query_frame[bank.frames]))[1], is_query_frame, candidates)
    key, keyed_bank = fit_key(np.arange(len(bank.frames)))
    return key, keyed_bank, config.model_copy(update={"velocity_gains": _fit_velocity_gains(keyed_bank, config.steps)})


def _select_config(bank: Bank, is_query_frame: np.ndarray, candidates: list[KnnConfig]) -> KnnConfig:
    """By the error of the first `KNN_HORIZON` steps. A later chunk replaces the others before they run."""
    query_rows = np.flatnonzero(is_query_frame[bank.frames])
    query_rows = query_rows[:: len(query_rows) // _MAX_QUERIES + 1]
    training_bank = bank.select_frames(~is_query_frame)
    changes = {"steps": KNN_HORIZON, "velocity_gains": _fit_velocity_gains(training_bank, KNN_HORIZON)}

    def compute_error(config: KnnConfig) -> float:
        retriever = Retriever(training_bank, config.model_copy(update=changes), False)
        chunks = [
            retriever.retrieve_chunk(bank.keys[row], bank.states[bank.frames[row]], bank.state_deltas[row])[0]
            for row in query_rows
        ]
        return float(np.abs(chunks - bank.get_action_windows(query_rows, KNN_HORIZON, relative=False)).mean())

    return min(candidates, key=compute_error)


def _compute_components(network: MotionNetwork | FlowMotion, inputs: KeyInputs, bank: Bank) -> np.ndarray:
    """With the sensor values first. In blocks, since the features may be larger than memory."""
    blocks = [
        network.compute_components(
            inputs.features[rows, 0],
            bank.states[bank.frames[rows]],
            inputs.sensor_values[rows],
            bank.state_deltas[rows],
        )
        for rows in map(list, itertools.batched(range(len(bank.frames)), _BLOCK_SIZE))
    ]
    return np.hstack([inputs.sensor_values, np.vstack(blocks)], dtype=np.float32)


def _fit_projection(components: np.ndarray, bank: Bank, sensor_size: int) -> np.ndarray:
    """(components, KEY_WIDTH). The sensors, the motion, the state, and all lags together get equal total variances.

    More weight on the state lowers the error on recordings, but fails sooner under delay in closed loop.
    """
    _, lag_count, joint_count = bank.state_deltas.shape
    group_starts = components.shape[1] - joint_count * np.arange(lag_count + 1, 0, -1)
    group_variances = np.split(components.var(axis=0), [sensor_size, *group_starts])
    group_weights = [1, 1, 1, *[lag_count**-0.5] * lag_count]
    scales = np.concatenate(
        [
            np.full(len(variances), weight / (variances.sum() ** 0.5 or np.inf))
            for variances, weight in zip(group_variances, group_weights, strict=True)
        ]
    )
    return (scales[:, None] * compute_principal_axes(components * scales, KEY_WIDTH)[0]).astype(np.float32)


def _fit_velocity_gains(bank: Bank, steps: int) -> list[list[float]]:
    """(steps, lags), shared by all joints: regresses a row's action residuals on its state delta residuals.

    A residual is the difference from the mean of the row's neighbors in other episodes.
    """
    row_episodes = bank.episodes[bank.frames]
    delta_residuals = []
    action_residuals = []
    for row in range(0, len(row_episodes), len(row_episodes) // _MAX_GAIN_ROWS + 1):
        other_rows = np.flatnonzero(row_episodes != row_episodes[row])
        if not other_rows.size:
            continue
        squared_distances = np.square(bank.keys[other_rows] - bank.keys[row]).sum(axis=1)
        neighbors = other_rows[np.argsort(squared_distances)[:_GAIN_NEIGHBOR_COUNT]]
        windows = bank.get_action_windows(np.append(row, neighbors), steps, relative=True)
        delta_residuals.append(bank.state_deltas[row] - bank.state_deltas[neighbors].mean(axis=0))
        action_residuals.append(windows[0] - windows[1:].mean(axis=0))
    if not delta_residuals:
        return np.zeros((steps, bank.state_deltas.shape[1])).tolist()
    joint_scales = clamp_std(np.abs(action_residuals).mean(axis=(0, 1)), 0.02)
    regressors = np.hstack(np.array(delta_residuals) / joint_scales).T
    step_targets = np.hstack(np.array(action_residuals) / joint_scales)
    return [_solve_least_absolute(regressors, targets).tolist() for targets in step_targets]


def _solve_least_absolute(regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """L1 regression, by iteratively reweighted least squares."""
    weighted = regressors.T.astype(float)
    for _ in range(6):
        gram = weighted @ regressors
        gains = np.linalg.solve(gram + (1e-4 * gram.trace() + 1e-12) * np.eye(len(gram)), weighted @ targets)
        weighted = regressors.T / np.maximum(np.abs(targets - regressors @ gains), 0.01)
    return gains
