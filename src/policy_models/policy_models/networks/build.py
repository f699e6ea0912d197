"""Builds a network from its configuration."""

from policy_models.networks.config import ArchitectureName, NetworkConfig
from policy_models.networks.flow import PatchFlow
from policy_models.networks.iris import Cvae, DeterministicTransformer, VanillaBc
from policy_models.networks.network import Network
from policy_models.networks.patch import PatchDiffusion, PatchL1

_NETWORK_TYPES: dict[ArchitectureName, type[Network]] = {
    "patch_flow": PatchFlow,
    "patch_l1": PatchL1,
    "patch_diffusion": PatchDiffusion,
    "cvae": Cvae,
    "det": DeterministicTransformer,
    "vanilla_bc": VanillaBc,
}


def build_network(config: NetworkConfig) -> Network:
    """A network with random weights."""
    return _NETWORK_TYPES[config.architecture.name](config)
