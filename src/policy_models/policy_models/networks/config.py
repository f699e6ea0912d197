"""The `network` section of policy.json."""

from typing import Annotated, Literal

from pydantic import Field

from policy_core.files.documents import StrictModel
from policy_models.normalizer import Normalizer

Count = Annotated[int, Field(ge=1, le=100_000)]
ArchitectureName = Literal["patch_flow", "patch_l1", "patch_diffusion", "cvae", "det", "vanilla_bc"]


class ArchitectureConfig(StrictModel):
    name: Annotated[ArchitectureName, Field(alias="architecture")]
    uses_goal: Annotated[bool, Field(alias="sees_goal")] = False
    uses_state: Annotated[bool, Field(alias="sees_joints")] = True
    uses_goal_difference: Annotated[bool, Field(alias="compares_to_goal")] = False
    """Whether every frame's token also takes its difference from the goal's token."""
    history: Annotated[Count, Field(alias="history")] = 1
    """The number of input frames, at the dataset's rate."""
    steps: Annotated[Count, Field(alias="steps")]
    width: Annotated[Count, Field(alias="width")]
    layers: Annotated[Count, Field(alias="layers")]
    heads: Annotated[Count, Field(alias="heads")] = 1
    feed_forward: Annotated[Count, Field(alias="feed_forward")] = 1
    readout: Annotated[Count | None, Field(alias="readout")] = None
    """If set, Patch Policy's head takes a projection of all tokens to this width, in place of the state's token."""
    knot_stride: Annotated[Count, Field(alias="knot_stride", exclude_if=lambda stride: stride == 1)] = 1
    """For `patch_flow`: the frames between two generated steps."""
    dropout: Annotated[float, Field(alias="dropout", ge=0, lt=1, exclude_if=lambda rate: not rate)] = 0.0
    """For `patch_flow`: of the hidden units, in training."""


class NetworkConfig(StrictModel):
    architecture: Annotated[ArchitectureConfig, Field(alias="structure")]
    feature_shape: Annotated[tuple[Count, Count, Count], Field(alias="features")]
    """Cameras, tokens, and channels. A policy without cameras takes a single zero."""
    relative: Annotated[list[bool], Field(alias="relative")]
    """By joint: whether the network predicts an offset from the observed state, or the absolute target."""
    state: Annotated[Normalizer, Field(alias="state")]
    action: Annotated[Normalizer, Field(alias="action")]
    sensor_size: Annotated[int, Field(alias="sensor_size", ge=0, le=100_000, exclude_if=lambda size: not size)] = 0
    """The number of normalized sensor values that follow the joints in the network's state input."""

    @property
    def initial_noise_size(self) -> int:
        """The number of noise values that the network takes at run time: for `patch_flow`, one per knot and joint."""
        architecture = self.architecture
        knot_count = (architecture.steps - 1) // architecture.knot_stride + 1
        return knot_count * len(self.relative) if architecture.name == "patch_flow" else 0
