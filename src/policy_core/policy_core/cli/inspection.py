"""The argument of an `understudy.inspectors` entry point."""

from dataclasses import dataclass
from pathlib import Path

from policy_core.files.cache import get_cache_directory
from policy_core.robot.schema import RobotConfig


@dataclass(frozen=True)
class InspectionRequest:
    path: Path
    robot: RobotConfig | None = None
    output_directory: Path | None = None

    def create_preview_directory(self, source: Path) -> Path:
        """The directory for the preview images of `source`, which is `path` or a bag below it."""
        root = self.output_directory or get_cache_directory("inspect", self.path.resolve())
        directory = root / source.relative_to(self.path)
        directory.mkdir(parents=True, exist_ok=True)
        return directory
