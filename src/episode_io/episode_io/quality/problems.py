"""What `inspect` finds wrong with a dataset, and the options of `understudy edit` that fix it."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

IMAGE_PROBLEMS = "black", "frozen", "unreadable"
EPISODE_PROBLEMS = *IMAGE_PROBLEMS, "glitch", "idle", "still-start", "dropped-frames", "recovered"
"""The categories that belong to single episodes, and that `edit --drop-problem` takes."""


class Problem(NamedTuple):
    category: str
    text: str
    episodes: Sequence[int] = ()
    options: Sequence[str] = ()
    """By default, those that drop `episodes`."""
    advice: str = ""
    """For a problem that no edit fixes."""

    def format_fix(self, root: Path, prefix: str = "") -> str:
        if self.advice:
            return self.advice
        options = self.options or ["--drop-problem", self.category]
        output_directory = root.resolve().parent if root.name in ("", "..") else root.parent
        output_directory /= f"{root.resolve().name}_fixed"
        return prefix + shlex.join(["understudy", "edit", str(root), *options, "--out", str(output_directory)])
