"""The entry point of `lerobot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from policy_core.errors import UnderstudyError
from policy_models.family import PolicyFamily
from policy_models.lerobot.checkpoint import Checkpoint
from policy_models.metadata import PolicyMetadata

if TYPE_CHECKING:
    from policy_models.base import BasePolicy


def _read_checkpoint(directory: Path) -> Checkpoint:
    if not (checkpoint := Checkpoint.find(directory)):
        raise UnderstudyError(f"{directory} describes a LeRobot checkpoint, and has none of its files")
    return checkpoint


class LeRobotFamily(PolicyFamily):
    def load_policy(self, directory: Path, reduced_precision: bool) -> "BasePolicy":
        from policy_models.lerobot.policy import LeRobotPolicy

        return LeRobotPolicy(directory, _read_checkpoint(directory))

    def read_metadata(self, directory: Path) -> PolicyMetadata | None:
        checkpoint = Checkpoint.find(directory)
        return checkpoint.create_metadata(checkpoint.read_training_dataset()) if checkpoint else None

    def describe_files(self, directory: Path, metadata: PolicyMetadata) -> dict[str, Any]:
        return {"lerobot_type": _read_checkpoint(directory).config.type}
