"""Opens a dataset in any installed format."""

from pathlib import Path

from episode_io.dataset import Dataset
from episode_io.formats.interface import detect_format, load_format
from policy_core.errors import UnderstudyError
from policy_core.registry import Registry


def is_dataset(path: Path) -> bool:
    return detect_format(path) is not None


def require_format(root: Path) -> str:
    """The name of the dataset's format."""
    if format_name := detect_format(root):
        return format_name
    raise UnderstudyError(
        f"{root} is not a dataset in any installed format ({', '.join(Registry.FORMATS.list_names())}). "
        "`understudy convert` makes one"
    )


def read_dataset(root: Path, state: str | None = None, action: str | None = None) -> Dataset:
    """`state` and `action` are comma-separated feature keys, for a LeRobot dataset whose keys are nonstandard."""
    return load_format(require_format(root)).read_dataset(root, state, action)
