"""Reads every image, to find cameras that are black, frozen or slow."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from episode_io.dataset import Dataset, Episode, Stream
from episode_io.formats.writer import FrameIterator
from episode_io.quality.command_checks import compute_joint_ranges
from episode_io.quality.motion_checks import format_episode_indices
from episode_io.quality.problems import Problem
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError

_BLACK_LEVEL = 16
_CODEC_TOLERANCE = 3
"""Gray levels by which a codec may change the thumbnail of a constant image."""
_MIN_SENSOR_NOISE = 0.01
"""A working camera's mean change between frames exceeds this, even in a static scene."""
_MIN_FROZEN_SECONDS = 1.0
_MIN_VISIBLE_MOTION = 0.1
"""A fraction of a joint's range."""


class _CameraCheck:
    """One stream in one episode."""

    def __init__(self, episode: Episode) -> None:
        self.black_count = 0
        self.is_frozen = False
        self.changes: list[float] = []
        """For every frame, its mean absolute difference from the previous one."""
        self._states = episode.state / compute_joint_ranges(episode.state)
        self._fps = episode.fps
        self._previous_thumbnail: np.ndarray
        self._reference_thumbnail: np.ndarray
        self._reference_row = 0

    def add_image(self, image: np.ndarray) -> None:
        thumbnail = cv2.resize(image, (80, 60), interpolation=cv2.INTER_AREA)
        row = len(self.changes)
        self.changes.append(float(cv2.absdiff(thumbnail, self._previous_thumbnail).mean()) if row else 0.0)
        is_black = bool(thumbnail.max() < _BLACK_LEVEL)
        self.black_count += is_black
        if is_black or not row or cv2.absdiff(thumbnail, self._reference_thumbnail).max() > _CODEC_TOLERANCE:
            self._reference_thumbnail = thumbnail
            self._reference_row = row
        elif row - self._reference_row >= _MIN_FROZEN_SECONDS * self._fps:
            has_moved = np.abs(self._states[row] - self._states[self._reference_row]).max() > _MIN_VISIBLE_MOTION
            self.is_frozen |= bool(has_moved and np.median(self.changes[self._reference_row + 1 :]) < _MIN_SENSOR_NOISE)
        self._previous_thumbnail = thumbnail


class ImageChecker:
    def __init__(self) -> None:
        self._checks: dict[Stream, dict[int, _CameraCheck]] = defaultdict(dict)
        self.sizes: dict[str, str] = {}

    def find_problems(
        self,
        dataset: Dataset,
        frame_iterators: Iterable[FrameIterator],
        consume: Callable[[Episode, FrameIterator], object],
    ) -> list[Problem]:
        """`frame_iterators` has one entry per episode. `consume` must exhaust the iterator that it receives."""
        problems = []
        pairs = zip(dataset.episodes, frame_iterators, strict=False)
        for episode, frames in track_progress(pairs, len(dataset.episodes), "Checking the images"):
            try:
                consume(episode, self._check_frames(episode, frames))
            except UnderstudyError as error:
                problems.append(Problem("unreadable", f"episode {episode.index}: {error}", [episode.index]))
                if not episode.frame_readers:  # a bag cannot be read past the error
                    break
        return problems + [problem for stream in self._checks for problem in self._summarize_stream(dataset, stream)]

    def _check_frames(self, episode: Episode, frames: FrameIterator) -> FrameIterator:
        for stream, image in frames:
            if episode.index not in self._checks[stream]:
                self._checks[stream][episode.index] = _CameraCheck(episode)
                self.sizes[str(stream)] = f"{image.shape[1]}x{image.shape[0]}"
            self._checks[stream][episode.index].add_image(image)
            yield stream, image

    def _summarize_stream(self, dataset: Dataset, stream: Stream) -> Iterator[Problem]:
        checks = self._checks[stream]
        drop_camera = ["--drop-camera", str(stream)] if len(dataset.streams) > 1 else []
        if indices := [index for index, check in checks.items() if check.black_count]:
            frame_count = sum(check.black_count for check in checks.values())
            text = f"camera {stream} is black in {format_episode_indices(indices)}, for {frame_count} frames"
            yield Problem("black", text, indices, drop_camera if len(indices) == len(checks) else ())
        if indices := [index for index, check in checks.items() if check.is_frozen]:
            text = (
                f"camera {stream} is frozen in {format_episode_indices(indices)}: the robot moves, the image does not"
            )
            yield Problem("frozen", text, indices, drop_camera if len(indices) == len(checks) else ())
        changes = np.concatenate([check.changes for check in checks.values()])
        # Near a large change, a repeated frame changes far less than its neighbors.
        local_maxima = np.lib.stride_tricks.sliding_window_view(np.pad(changes, 2), 5).max(axis=1)
        is_active = local_maxima > 0.5
        if is_active.mean() > 0.5 and (new_fraction := (changes > local_maxima / 8)[is_active].mean()) < 0.8:
            text = f"camera {stream} repeats its frames: its true rate is about {new_fraction * dataset.fps:.0f} Hz"
            advice = "set fps in the robot file to that rate, and run `understudy convert --overwrite` on the bags"
            yield Problem("slow", text, advice=advice)
