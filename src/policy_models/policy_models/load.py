"""Loads a policy of any installed family."""

from pathlib import Path

from policy_core.registry import Registry
from policy_models.base import BasePolicy
from policy_models.metadata import read_metadata


def load_policy(directory: str | Path, reduced_precision: bool = True) -> BasePolicy:
    """`reduced_precision` allows the int8 and 16-bit backends that passed calibration."""
    family = Registry.FAMILIES.load_extension(read_metadata(Path(directory)).family)
    return family().load_policy(Path(directory), reduced_precision)
