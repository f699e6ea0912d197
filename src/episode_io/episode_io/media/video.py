"""Video files, as streams of RGB frames at a fixed rate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.sensors.images import check_image_size

ENCODER_OPTIONS = {
    "preset": "ultrafast",
    "crf": "20",
    "x264-params": "cabac=1:deblock=1:subme=1:8x8dct=1:chroma-qp-offset=-3",
}
"""The fastest preset, plus the cheap options of slower presets, which halve the file size."""
_BT601 = 2, 5, 6
"""FFmpeg's color space codes for BT.601, and for unspecified."""


class VideoWriter:
    """H.264, at the size of the first frame."""

    def __init__(self, path: Path, fps: float) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = av.open(str(path.absolute()), "w")
        self._stream = self._file.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), ENCODER_OPTIONS | {"g": f"{fps:.0f}"}
        )
        self._stream.cctx.thread_type = "FRAME"
        self.shape: tuple[int, ...] = ()

    def write(self, image: np.ndarray) -> None:
        if not self.shape:
            self.shape = image.shape
            self._stream.cctx.height = image.shape[0]
            self._stream.cctx.width = image.shape[1]
            self._stream.cctx.pix_fmt = _select_pixel_format(image.shape)
        self._file.mux(self._stream.encode(_to_video_frame(image)))

    def close(self) -> None:
        if self.shape:
            self._file.mux(self._stream.encode())
        self._file.close()


def _select_pixel_format(shape: tuple[int, ...]) -> str:
    """Chroma subsampling needs an even height and width."""
    return "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"


class VideoFormat(NamedTuple):
    codec: str
    pixel_format: str
    shape: tuple[int, int, int]
    frame_count: int
    """0 if the file does not store it."""


@contextmanager
def _open_video(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with av.open(str(path.absolute())) as file:
            if not file.streams.video:
                raise UnderstudyError(f"{path} holds no video")
            stream = file.streams.video[0]
            with prefix_errors(path):
                check_image_size(stream.cctx.height, stream.cctx.width)
            yield file, stream
    except av.FFmpegError as error:
        raise UnderstudyError(f"{path} cannot be decoded: {error.strerror}") from None


def read_video_format(path: Path) -> VideoFormat:
    with _open_video(path) as (_, stream):
        context = stream.cctx
        shape = context.height, context.width, 3
        return VideoFormat(context.codec.canonical_name, context.pix_fmt or "", shape, stream.frames)


def read_video(
    path: Path, start: float, fps: float, count: int, stride: int = 1, pixel_format: str = "rgb24"
) -> Iterator[np.ndarray]:
    """Every `stride`-th of the `count` frames from `start` seconds on."""
    return read_video_frames(path, start, fps, range(0, count, stride), pixel_format)


def read_video_frames(
    path: Path, start: float, fps: float, indices: Sequence[int], pixel_format: str
) -> Iterator[np.ndarray]:
    """The frames at the non-decreasing `indices`, which count from `start` seconds."""
    use_counts = Counter(indices)
    index = indices[0]
    with _open_video(path) as (file, stream):
        if (first_time := start + index / fps) and stream.time_base:
            file.seek(int(first_time / stream.time_base), stream=stream)
        for frame in file.decode(stream):
            frame_index = round(((frame.time or 0) - start) * fps)
            if frame_index < indices[0]:
                continue
            if frame_index != index:
                raise UnderstudyError(f"{path} does not run at {fps:g} fps, near {frame.time:.2f} s")
            if use_counts[index]:
                yield from [
                    _to_rgb(frame) if pixel_format == "rgb24" else frame.to_ndarray(format=pixel_format)
                ] * use_counts[index]
            if index == indices[-1]:
                return
            index += 1
    raise UnderstudyError(f"{path} ends after {index} of its episode's {indices[-1] + 1} frames")


def _to_video_frame(image: np.ndarray) -> av.VideoFrame:
    if _select_pixel_format(image.shape) != "yuv420p":
        return av.VideoFrame.from_ndarray(image, "rgb24")
    # OpenCV is several times as fast as FFmpeg, but subsamples chroma without averaging.
    planes: np.ndarray = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    planes[len(image) :] = cv2.cvtColor(cv2.blur(image, (2, 2), anchor=(0, 0)), cv2.COLOR_RGB2YUV_I420)[len(image) :]
    return av.VideoFrame.from_ndarray(planes, "yuv420p")


def _to_rgb(frame: av.VideoFrame) -> np.ndarray:
    """FFmpeg's fast conversion is one gray level too dark, and its exact one ten times as slow as OpenCV's."""
    is_standard = frame.format.name == "yuv420p" and frame.colorspace in _BT601 and frame.color_range != ColorRange.JPEG
    if is_standard and _select_pixel_format((frame.height, frame.width)) == "yuv420p":
        return cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420)
    return frame.to_ndarray(format="rgb24")
