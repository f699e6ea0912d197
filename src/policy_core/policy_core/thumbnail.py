"""A reference to a demonstration frame that a kNN policy retrieved."""

from typing import Annotated

from pydantic import BaseModel, Field

Fingerprint = Annotated[str, Field(pattern=r"^[0-9a-f]*$")]
"""An episode's `fingerprint`. It is safe to use as a file name."""


class Thumbnail(BaseModel):
    """The field names are keys of `policy/insight`."""

    episode: int
    """The index that `understudy bank list` shows."""
    frame: int
    sheet: Fingerprint
    """The name of the episode's contact sheet in the policy directory."""
    tile: int
    """The frame's index in that sheet."""
