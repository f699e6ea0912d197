"""The JSON message that a policy node publishes with every chunk, while it has a subscriber."""

from pydantic import BaseModel

from policy_core.thumbnail import Thumbnail

INFERENCE_REPORT_TOPIC = "policy/insight"


class InferenceReport(BaseModel):
    """The field names are the public JSON keys."""

    stamp: int
    """The chunk's, in nanoseconds."""
    inference_ms: float
    latency_ms: float
    """From the camera's stamp to the chunk's publication."""
    unfamiliarity: dict[str, float]
    """By camera name."""
    retrieved: list[Thumbnail]
    """For kNN: the nearest frame of each of the nearest episodes."""
