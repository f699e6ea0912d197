"""Reads a V4L2 camera, or a video file at its frame rate, through OpenCV."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np


class CaptureDevice:
    """Reads in a separate thread, so that the driver never queues frames."""

    def __init__(self, path: str, on_frame: Callable[[np.ndarray], None], on_error: Callable[[str], None]) -> None:
        """`on_frame` receives RGB uint8 (height, width, 3) images. Both callbacks run in the reader thread."""
        self._path = Path(path).expanduser().absolute()
        self._on_frame = on_frame
        self._on_error = on_error
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._read_source, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._close_event.set()
        self._thread.join(timeout=2)

    def _read_source(self) -> None:
        if self._path.is_file():
            self._read_frames(cv2.CAP_FFMPEG)
            return
        while not self._close_event.is_set():  # a camera may be connected later, or reconnected
            if self._path.exists():
                self._read_frames(cv2.CAP_V4L2)
            else:
                self._on_error(f"has no device: {self._path} does not exist")
            self._close_event.wait(1.0)

    def _read_frames(self, backend: int) -> None:
        capture = cv2.VideoCapture(str(self._path), backend)
        period = 1 / max(capture.get(cv2.CAP_PROP_FPS), 1) if backend == cv2.CAP_FFMPEG else 0.0
        deadline = time.monotonic()
        has_frames = False
        while not self._close_event.wait(max(deadline - time.monotonic(), 0)):
            is_read, image = capture.read()
            if not is_read:
                self._on_error(f"gets {'no more' if has_frames else 'no'} frames from {self._path}")
                break
            self._on_frame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
            deadline += period
            has_frames = True
        capture.release()
