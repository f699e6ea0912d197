"""A policy's input and output. Positions are in radians or meters, and stamps in nanoseconds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from policy_core.stamps import SECOND, to_nanoseconds


@dataclass(frozen=True)
class Observation:
    images: dict[str, np.ndarray]
    """By camera name, RGB uint8 (height, width, 3) at the camera's size."""
    state: np.ndarray
    """(joints,) measured positions."""
    stamp: int = 0
    is_preprocessed: bool = False
    """Whether `preprocess_image` has been applied to `images`, as it has to those on `observation/<camera>`."""
    goal: np.ndarray | None = None
    """For a goal-conditioned policy: the goal image of its first camera, at the camera's size."""
    state_history: np.ndarray | None = None
    """(frames, joints) row i is the state i frames before `stamp`. By default, it is built from earlier calls."""
    features: dict[str, np.ndarray] = field(default_factory=dict)
    """By `FeatureSpec.key`, the latest reading of each of the robot file's `sensors`."""
    task: str = ""
    """The instruction, for a policy that takes language."""
    get_earlier_images: Callable[[int], dict[str, np.ndarray]] | None = None
    """`images` as they were that many frames before `stamp`. By default, they come from earlier calls."""


class Progress(NamedTuple):
    fraction: float
    """Of a demonstration's duration, from 0 to 1."""
    remaining_time: float
    """Seconds to a demonstration's end. It saturates at a few seconds."""


@dataclass(frozen=True)
class Chunk:
    stamp: int
    """The observation's stamp."""
    times: np.ndarray
    """(steps,) seconds after `stamp`, increasing."""
    positions: np.ndarray
    """(steps, joints) absolute targets."""
    unfamiliarity: dict[str, float] = field(default_factory=dict)
    """By camera, the observation's anomaly score. Above 1 is unfamiliar."""
    progress: Progress | None = None
    """At the observation, if the policy estimates it."""

    @property
    def end(self) -> int:
        """The stamp of the last step."""
        return self.stamp + to_nanoseconds(self.times[-1])

    def sample_at(self, stamp: int, offsets: np.ndarray | float = 0.0) -> np.ndarray:
        """(*offsets.shape, joints) the targets `offsets` seconds after `stamp`, clamped to the first and last step."""
        return interpolate_rows((stamp - self.stamp) / SECOND + offsets, self.times, self.positions)

    def scale_speed(self, speed: float) -> "Chunk":
        """The same path, traversed `speed` times as fast."""
        return replace(self, times=self.times / speed)


class Policy(Protocol):
    def reset(self) -> None:
        """Clear the observation history."""

    def predict(self, observation: Observation) -> Chunk: ...


def interpolate_rows(query_times: np.ndarray | float, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.interp` for every column of `values`, (len(times), columns). Returns (*query_times.shape, columns)."""
    indices = np.interp(query_times, times, np.arange(len(times)))
    lower = np.floor(indices).astype(int)
    upper = np.minimum(lower + 1, len(times) - 1)
    return values[lower] + (indices - lower)[..., None] * (values[upper] - values[lower])


def compute_derivative(times: np.ndarray, values: np.ndarray, order: int) -> np.ndarray:
    """Finite differences along the first axis, which shrinks by `order`. `times` may be unevenly spaced."""
    for step in range(1, order + 1):
        values = (step * np.diff(values, axis=0).T / (times[step:] - times[:-step])).T
    return values
