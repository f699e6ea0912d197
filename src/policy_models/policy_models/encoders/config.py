"""The `encoder` section of policy.json."""

from typing import Annotated, Literal

from pydantic import Field

from policy_core.files.documents import StrictModel

Pooling = Literal["cls", "grid", "soft_grid", "keypoints", "mean", "learned_keypoints"]
"""A ViT's CLS token; a grid of local features, or one whose cells overlap; a CNN's spatial softmax, or its mean.

`learned_keypoints` has no pretrained backbone: it is a `KeypointEncoder`.
"""


class EncoderConfig(StrictModel):
    source: Annotated[str, Field(alias="source")]
    """The hub name or directory that the weights were copied from."""
    sha256: Annotated[str, Field(alias="sha256")]
    """Of the weights and their configuration, so that the policy never runs with another encoder."""
    is_vit: Annotated[bool, Field(alias="is_vit")]
    pooling: Annotated[Pooling, Field(alias="pooling")]
    grid_size: Annotated[int, Field(alias="grid", ge=0)]
    """Local features are averaged to `grid_size` x `grid_size` cells. 0 keeps the backbone's resolution."""
    dither_std: Annotated[float, Field(alias="grain", ge=0, le=100)] = 0.0
    """The standard deviation, in gray levels, of a fixed noise pattern that is added to every image."""
    preprocessing: Annotated[
        Literal["crop, bilinear 224x224, ImageNet", "crop, bilinear 224x224, area 96x96"], Field(alias="preprocessing")
    ] = "crop, bilinear 224x224, ImageNet"

    @property
    def cache_key(self) -> str:
        """Built from the stored keys, so that renaming a field does not invalidate cached features."""
        return " ".join(f"{key}={value!r}" for key, value in self.model_dump().items())
