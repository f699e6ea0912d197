"""The interface of the entry point group `understudy.trainers`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from policy_models.metadata import Preset
from policy_training.data.split import DatasetSplit


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `understudy train`. None means that the user did not pass the flag."""

    name: str
    """The entry point's name."""
    preset: Preset = "small"
    encoder: str | None = None
    subfolder: str = ""
    reduced_precision: bool = True
    overwrite: bool = False
    steps: int | None = None
    minutes: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int | None = None
    neighbor_count: int | None = None
    head: Literal["l1", "diffusion", "flow"] | None = None
    augmentation_count: int | None = None
    objective: Literal["infonce", "byol"] | None = None
    is_plain: bool = False
    initial_policy: Path | None = None
    """`--from`. The split is then that policy's."""


@dataclass(frozen=True)
class TrainingMethod:
    train: Callable[[DatasetSplit, Path, TrainingOptions], dict[str, Any] | None]
    """Writes the output directory, and returns entries for the command's result. None prints nothing."""
    flags: Collection[str] = ()
    """Those that it accepts of --steps, --minutes, --batch, --learning-rate, --seed, --neighbours, --head, --augment,
    --objective, --plain and --from. The command refuses the others."""
    uses_validation: Callable[[TrainingOptions], bool] = lambda _: False
    """Whether to move some training episodes to `DatasetSplit.validation`."""
    supports_sensors: bool = False
    """If False, the command refuses a split with `features`."""
    output_type: Literal["policy", "encoder"] = "policy"
