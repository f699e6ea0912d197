"""The entry point of `patch_policy` and `cvae_act`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from policy_models.family import PolicyFamily
from policy_models.metadata import PolicyMetadata
from policy_models.networks.storage import read_network

if TYPE_CHECKING:
    from policy_models.base import BasePolicy


class NetworkFamily(PolicyFamily):
    def load_policy(self, directory: Path, reduced_precision: bool) -> "BasePolicy":
        from policy_models.networks.policy import NetworkPolicy

        return NetworkPolicy(directory, reduced_precision)

    def describe_files(self, directory: Path, metadata: PolicyMetadata) -> dict[str, Any]:
        assert metadata.network
        read_network(directory, metadata.network)
        return {}
