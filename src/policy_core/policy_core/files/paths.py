"""Directory listings in natural order."""

import re
from pathlib import Path


def list_children(directory: Path) -> list[Path]:
    """The entries of `directory` that are not hidden. take2 sorts before take10."""
    visible_paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted(visible_paths, key=lambda path: re.sub(r"\d+", lambda match: match[0].zfill(20), path.name))
