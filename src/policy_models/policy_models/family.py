"""The interface of the entry point group `understudy.families`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policy_models.metadata import PolicyMetadata

if TYPE_CHECKING:
    from policy_models.base import BasePolicy


class PolicyFamily(ABC):
    """Loads the policies whose `PolicyMetadata.family` is its entry point's name. It is built without arguments.

    Import large libraries inside `load_policy`, since launch files and `inspect` import the family's module too.
    """

    @abstractmethod
    def load_policy(self, directory: Path, reduced_precision: bool) -> "BasePolicy":
        """If `reduced_precision` is False, the policy must compute in fp32 or better."""

    def read_metadata(self, directory: Path) -> PolicyMetadata | None:
        """Describe a directory without policy.json, such as another library's checkpoint. None if it is not one."""
        return None

    def describe_files(self, directory: Path, metadata: PolicyMetadata) -> dict[str, Any]:
        """Additional entries for `understudy inspect`. Raises `UnderstudyError` if a file is invalid."""
        return {}
