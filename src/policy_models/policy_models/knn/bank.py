"""The demonstrations that a kNN policy retrieves from."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from policy_core.control.windows import compute_window_indices
from policy_core.errors import UnderstudyError
from policy_models.arrays import get_field_values, get_stored_arrays, read_arrays, write_arrays
from policy_models.metadata import METADATA_FILE, PolicyMetadata

_BANK_FILE = "bank.safetensors"
_STORED_KEYS = {
    "keys": "keys",
    "frames": "frames",
    "episode_frames": "places",
    "state_deltas": "pasts",
    "states": "states",
    "actions": "actions",
    "episodes": "episodes",
}


def compute_cls_key(features: np.ndarray) -> np.ndarray:
    """The key of VINN: (..., cameras, 1, width) CLS tokens, normalized, concatenated and scaled to unit length."""
    unit_tokens = features / np.linalg.norm(features, axis=-1, keepdims=True)
    return unit_tokens.reshape(*features.shape[:-3], -1) / np.float32(features.shape[-3] ** 0.5)


def serialize_actions(actions: np.ndarray) -> list[bytes]:
    """A hashable value for every row of (frames, joints) `actions`, by which a bank's frames are recognized."""
    return [row.tobytes() for row in actions.astype(np.float32)]


@dataclass(frozen=True)
class Bank:
    """The state and action of every frame, and one row for every frame that was encoded."""

    keys: np.ndarray
    """(rows, width) float32"""
    frames: np.ndarray
    """(rows,) every row's index in `states`, `actions` and `episodes`."""
    episode_frames: np.ndarray
    """(rows,) every row's frame index in its episode, as recorded."""
    state_deltas: np.ndarray
    """(rows, lags, joints) the row's state minus the state at every lag."""
    states: np.ndarray
    """(frames, joints)"""
    actions: np.ndarray
    """(frames, joints)"""
    episodes: np.ndarray
    """(frames,) episode indices, consecutive from 0."""

    def get_action_windows(self, rows: np.ndarray, steps: int, relative: bool, offset: int = 0) -> np.ndarray:
        """(rows, steps, joints) the actions from `offset` frames after every row, minus its state if `relative`."""
        frames = self.frames[rows]
        indices, _ = compute_window_indices(frames + offset, self._last_frames[frames], steps)
        actions = self.actions[indices]
        return actions - self.states[frames, None] if relative else actions

    @cached_property
    def _last_frames(self) -> np.ndarray:
        return np.searchsorted(self.episodes, self.episodes, side="right") - 1

    def select_rows(self, row_mask: np.ndarray) -> "Bank":
        """The bank with only the rows where bool (rows,) `row_mask` is True, and all frames."""
        names = "keys", "frames", "episode_frames", "state_deltas"
        return replace(self, **{name: getattr(self, name)[row_mask] for name in names})

    def select_frames(self, frame_mask: np.ndarray) -> "Bank":
        """The bank with only the frames where bool (frames,) `frame_mask` is True. Action windows skip the others."""
        bank = self.select_rows(frame_mask[self.frames])
        return replace(
            bank,
            frames=(np.cumsum(frame_mask) - 1)[bank.frames],
            states=self.states[frame_mask],
            actions=self.actions[frame_mask],
            episodes=np.unique(self.episodes[frame_mask], return_inverse=True)[1],
        )

    def append_bank(self, other: "Bank") -> "Bank":
        """A new bank with `other`'s episodes after this one's."""
        offsets = {"frames": len(self.episodes), "episodes": int(self.episodes[-1]) + 1}
        fields = {
            name: np.concatenate([getattr(self, name), getattr(other, name) + offsets.get(name, 0)])
            for name in _STORED_KEYS
        }
        return Bank(**fields)

    def contains_episode(self, actions: np.ndarray) -> bool:
        """Whether most of an episode's distinct `actions` are in the bank. An imported bank has no fingerprints."""
        distinct_actions = set(serialize_actions(actions))
        return 2 * len(distinct_actions & self._serialized_actions) > len(distinct_actions)

    @cached_property
    def _serialized_actions(self) -> set[bytes]:
        return set(serialize_actions(self.actions))

    def save(self, directory: Path) -> None:
        write_arrays(directory / _BANK_FILE, get_stored_arrays(self, _STORED_KEYS))

    @classmethod
    def load(cls, directory: Path, metadata: PolicyMetadata) -> Self:
        path = directory / _BANK_FILE
        bank = cls(**get_field_values(read_arrays(path, *_STORED_KEYS.values()), _STORED_KEYS))
        if (
            bank.actions.shape != (len(bank.episodes), len(metadata.joint_names))
            or len(bank.keys) != len(bank.frames)
            or bank.episodes[-1] != len(metadata.demonstrations) - 1
        ):
            raise UnderstudyError(f"{path} does not match its {METADATA_FILE}")
        return bank
