"""Standardization of states, actions and sensor readings by their training statistics."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from policy_core.files.documents import StrictModel
from policy_core.robot.settings import PositiveFloat

_MAX_Z_SCORE = 6.0


class Normalizer(StrictModel):
    """Its methods take and return (..., size) arrays."""

    mean: Annotated[list[float], Field(alias="mean")]
    scale: Annotated[list[PositiveFloat], Field(alias="scale")]

    @classmethod
    def from_samples(cls, samples: np.ndarray) -> Self:
        """Fit (rows, size) `samples`.

        The scale is at least 1/20 of the largest, so that the noise of a nearly constant column is not amplified.
        """
        std = samples.std(axis=0, dtype=float)
        scale = np.maximum(std, std.max() / 20 or 1)
        return cls(mean=samples.mean(axis=0, dtype=float).tolist(), scale=scale.tolist())

    def normalize_values(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.scale).astype(np.float32)

    def normalize_and_clip(self, values: np.ndarray) -> np.ndarray:
        """For model inputs: a model's output is arbitrary far outside its training distribution."""
        return np.clip(self.normalize_values(values), -_MAX_Z_SCORE, _MAX_Z_SCORE)

    def denormalize_values(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.mean
