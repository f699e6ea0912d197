"""Runs every quality check on a dataset."""

from collections.abc import Iterable
from typing import Any

from episode_io.dataset import Dataset
from episode_io.formats.writer import FrameIterator
from episode_io.quality.image_checks import ImageChecker
from episode_io.quality.motion_checks import find_motion_problems
from episode_io.quality.previews import PreviewRenderer
from episode_io.quality.problems import Problem
from policy_core.cli.inspection import InspectionRequest


def check_quality(
    dataset: Dataset, frame_iterators: Iterable[FrameIterator], request: InspectionRequest
) -> tuple[dict[str, Any], list[Problem]]:
    """The JSON keys about images, and the problems. `frame_iterators` has one entry per episode."""
    checker = ImageChecker()
    renderer = PreviewRenderer(dataset)
    problems = checker.find_problems(dataset, frame_iterators, renderer.add_episode)
    paths = renderer.write_previews(request.create_preview_directory(dataset.root))
    return {"picture_sizes": checker.sizes, "pictures": list(map(str, paths))}, problems + find_motion_problems(dataset)
