"""The video of `sim rollout --video`."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from episode_io.media.video import VideoWriter
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import check_output_file, stage_output
from policy_evaluation.metrics import EpisodePredictions

_MAX_VIDEO_EPISODES = 10
_VIDEO_HEIGHT = 480


@dataclass(frozen=True)
class RolloutVideo:
    """The camera images of a rollout's first episodes, side by side."""

    path: Path
    overwrite: bool = False

    def __post_init__(self) -> None:
        """Validate `path` before the rollout runs."""
        check_output_file(self.path, "video", ".mp4", self.overwrite)

    def write_episodes(self, episodes: list[EpisodePredictions], failures: dict[str, str]) -> None:
        """`failures` has the reason for every failed episode, by its label."""
        with (
            stage_output(self.path, overwrite=self.overwrite, is_file=True) as staged_path,
            closing(VideoWriter(staged_path, episodes[0].episode.fps)) as video,
        ):
            for predictions in episodes[:_MAX_VIDEO_EPISODES]:
                caption = f"{predictions.label}: {failures.get(predictions.label, 'success')}"
                for frame_index in range(len(predictions.episode)):
                    if not (images := predictions.read_images(frame_index)):
                        raise UnderstudyError("The task has no images for --video")
                    frame = np.hstack(list(map(_resize_to_video_height, images)))
                    draw_caption(frame, caption)
                    video.write(frame)


def _resize_to_video_height(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_VIDEO_HEIGHT * image.shape[1] // image.shape[0] // 2 * 2, _VIDEO_HEIGHT))


def draw_caption(frame: np.ndarray, caption: str) -> None:
    """White on black, so that it is legible on any scene."""
    frame[:40] = 0
    cv2.putText(frame, caption, (12, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 1, cv2.LINE_AA)
