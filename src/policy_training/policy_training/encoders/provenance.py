"""What a fine-tuned encoder was trained from and on. Field aliases are the stored keys."""

from typing import Annotated

from pydantic import Field

from policy_core.files.documents import StrictModel

PROVENANCE_FILE = "training/lineage.json"


class EncoderProvenance(StrictModel):
    source: Annotated[str, Field(alias="source")]
    objective: Annotated[str, Field(alias="objective")]
    trained_on: Annotated[list[str], Field(alias="trained_on")]
    """The fingerprints of the training and validation episodes."""
