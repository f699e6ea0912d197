"""The entry point of `knn_vinn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from policy_models.family import PolicyFamily
from policy_models.knn.bank import Bank
from policy_models.metadata import PolicyMetadata

if TYPE_CHECKING:
    from policy_models.base import BasePolicy


class KnnFamily(PolicyFamily):
    def load_policy(self, directory: Path, reduced_precision: bool) -> "BasePolicy":
        from policy_models.knn.policy import KnnPolicy

        return KnnPolicy(directory, reduced_precision)

    def describe_files(self, directory: Path, metadata: PolicyMetadata) -> dict[str, Any]:
        row_count, width = Bank.load(directory, metadata).keys.shape
        return {"bank": {"rows": row_count, "width": width}}
