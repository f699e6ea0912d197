"""The measured accuracy of a reduced-precision backend."""

from typing import Annotated

from pydantic import Field

from policy_core.files.documents import StrictModel

MAX_ERROR_CHANGE = 0.02


class PrecisionResult(StrictModel):
    relative_error_change: Annotated[float, Field(alias="error_rise")]
    """Of the policy's error on validation frames, as a fraction of its error in fp32. Release 0.1.0 stored its sign."""
    cosine: Annotated[float, Field(alias="cosine")]
    """The minimum cosine similarity to the fp32 outputs, over the artifact's validation inputs."""

    @property
    def is_acceptable(self) -> bool:
        return self.relative_error_change < MAX_ERROR_CHANGE

    def __str__(self) -> str:
        return f"changes the validation error by {abs(self.relative_error_change):.1%}"
