"""The image on `policy/overlay`: the policy's inputs, its goal, the retrieved frames and the status."""

import textwrap

import cv2
import numpy as np

from policy_core.sensors.images import MODEL_SIZE
from policy_ros.inference_report import InferenceReport

_MIN_WIDTH = 2 * MODEL_SIZE
_LINE_HEIGHT = 18
_WHITE = 255, 255, 255
_RED = 255, 90, 80
_STATE_COLORS = {"armed": (90, 220, 110), "homing": (255, 200, 60), "fault": _RED}


def render_overlay(
    camera_images: dict[str, np.ndarray],
    goal_image: np.ndarray | None,
    thumbnails: dict[str, np.ndarray],
    smoother_state: str,
    policy_status: str,
    report: InferenceReport | None,
) -> np.ndarray:
    """Images are RGB uint8. The cameras' and the goal's are preprocessed, and `thumbnails` are keyed by caption."""
    unfamiliarity = report.unfamiliarity if report else {}
    input_tiles = []
    for name, image in camera_images.items():
        score = unfamiliarity.get(name)
        caption = name if score is None else f"{name}: unfamiliar {score:.2f}"
        input_tiles.append(_add_caption(image, caption, _RED if score and score > 1 else _WHITE))
    if goal_image is not None:
        input_tiles.append(_add_caption(goal_image, "goal"))
    width = max(MODEL_SIZE * len(input_tiles), _MIN_WIDTH)
    timing = f"inference {report.inference_ms:.0f} ms, latency {report.latency_ms:.0f} ms" if report else "no chunks"
    title = f"{smoother_state.upper() or 'NO SMOOTHER'}   {timing}"
    status_lines = [*textwrap.wrap(policy_status, width // 8), "", ""][:2]
    tile_rows = [
        [_render_text(title, width, _STATE_COLORS.get(smoother_state, _WHITE))],
        input_tiles,
        [_add_caption(image, caption) for caption, image in thumbnails.items()],
        *([_render_text(line, width, _RED)] for line in status_lines),
    ]
    rows = [np.hstack(tiles)[:, :width] for tiles in tile_rows if tiles]
    return np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows])


def _render_text(text: str, width: int, color: tuple[int, int, int]) -> np.ndarray:
    canvas = np.zeros((_LINE_HEIGHT, width, 3), np.uint8)
    return cv2.putText(canvas, text, (3, _LINE_HEIGHT - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.42, color, 1, cv2.LINE_AA)


def _add_caption(image: np.ndarray, text: str, color: tuple[int, int, int] = _WHITE) -> np.ndarray:
    return np.vstack([image, _render_text(text, image.shape[1], color)])
