"""Decides when a scene has been unfamiliar for long enough to stop the robot."""

from policy_core.chunk import Chunk
from policy_core.stamps import to_nanoseconds
from policy_core.status import Condition, StatusCode

MIN_DURATION = 0.19
"""Seconds: three consecutive observations at 10 Hz."""


class UnfamiliarityMonitor:
    def __init__(self) -> None:
        self._onset_stamps: dict[str, int] = {}
        self.conditions: list[Condition] = []

    def update_state(self, chunk: Chunk, limit: float) -> None:
        """Set `conditions` to the cameras whose unfamiliarity has exceeded `limit` for `MIN_DURATION`."""
        self._onset_stamps = {
            camera: min(self._onset_stamps.get(camera, chunk.stamp), chunk.stamp)
            for camera, score in chunk.unfamiliarity.items()
            if score > limit
        }
        max_onset = chunk.stamp - to_nanoseconds(MIN_DURATION)
        cameras = [camera for camera, onset in self._onset_stamps.items() if onset <= max_onset]
        message = f"the scene is unfamiliar to camera {', '.join(cameras)}"
        self.conditions = [Condition(StatusCode.SCENE_UNFAMILIAR, camera, message) for camera in cameras]
