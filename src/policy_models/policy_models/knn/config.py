"""The `knn` and `demonstrations` sections of policy.json."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from policy_core.files.documents import StrictModel
from policy_core.robot.settings import PositiveFloat
from policy_core.thumbnail import Fingerprint
from policy_models.networks.config import NetworkConfig


class KnnConfig(StrictModel):
    key_type: Annotated[Literal["cls", "learned"], Field(alias="key")]
    neighbor_count: Annotated[int, Field(alias="neighbours", ge=1, le=4096)]
    weighting: Annotated[Literal["softmin_l2", "softmax_cos", "local_linear"], Field(alias="weighting")]
    bandwidth: Annotated[PositiveFloat, Field(alias="bandwidth")] = 1.0
    """For softmin_l2."""
    ridge: Annotated[PositiveFloat, Field(alias="ridge")] = 1.0
    """For local_linear: the regularization of the regression, relative to the keys' total variance."""
    action_type: Annotated[Literal["absolute", "relative"], Field(alias="actions")]
    """`relative` applies the neighbors' motion to the observed state. Chunks are absolute either way."""
    steps: Annotated[int, Field(alias="steps", ge=1, le=1000)]
    lags: list[Annotated[int, Field(ge=1, le=1000)]] = Field(alias="lags", default_factory=list)
    """In frames: the ages of the earlier states that `Bank.state_deltas` are measured from."""
    velocity_gains: Annotated[list[list[float]], Field(alias="momentum")] = Field(default_factory=list)
    """(steps, lags) from the difference between the robot's and a neighbor's state deltas to a target correction."""
    loop_break: Annotated[bool, Field(alias="loop_break")] = False
    flow: Annotated[NetworkConfig | None, Field(alias="flow", exclude_if=lambda config: not config)] = None
    """If set, this network predicts the motion in a learned key, in place of a `MotionNetwork`."""

    @classmethod
    def create_reference(cls, fps: float) -> Self:
        """The settings of VINN."""
        steps = max(24, math.ceil(0.8 * fps))
        return cls(key_type="cls", neighbor_count=32, weighting="softmin_l2", action_type="absolute", steps=steps)

    @classmethod
    def create_default(cls, fps: float) -> Self:
        """Training then sets `neighbor_count`, `ridge` and `velocity_gains`."""
        lags = sorted({1, *(max(round(seconds * fps), 1) for seconds in (0.1, 0.2))})
        changes = {"key_type": "learned", "weighting": "local_linear", "action_type": "relative", "lags": lags}
        return cls.create_reference(fps).model_copy(update=changes)

    @property
    def is_relative(self) -> bool:
        return self.action_type == "relative"

    def describe_settings(self) -> dict[str, Any]:
        """By stored key, without the fitted gains and statistics."""
        return self.model_dump(exclude={"velocity_gains", "flow"})


class Demonstration(StrictModel):
    """An episode in a bank."""

    source: Annotated[str, Field(alias="source")]
    fingerprint: Annotated[Fingerprint, Field(alias="fingerprint")] = ""
    """Empty in an imported bank."""
    thumbnail_stride: Annotated[int, Field(alias="thumbnail_stride", ge=0)] = 0
    """In frames. 0 if the episode has no thumbnails."""
