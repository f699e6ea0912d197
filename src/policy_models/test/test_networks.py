import numpy as np
import pytest
import torch

from policy_models.networks.build import build_network
from policy_models.networks.config import ArchitectureConfig, NetworkConfig
from policy_models.networks.network import Inputs, Targets
from policy_models.normalizer import Normalizer

CHUNK = torch.tensor([0.0, 1, 3, 9]).view(1, 4, 1)
ACTIONS = torch.tensor([1.0, 1, 1, 500]).view(1, 4, 1)
IS_VALID = torch.tensor([[True, True, True, False]])
INPUTS = Inputs(torch.zeros(1, 1, 1, 1, 2), torch.zeros(1, 1, 2), torch.zeros(1, 1, 1))


def create_constant_network(name):
    """A network that predicts CHUNK for any input."""
    identity = Normalizer(mean=[0], scale=[1])
    architecture = ArchitectureConfig(name=name, steps=4, width=4, layers=1)
    network = build_network(
        NetworkConfig(
            architecture=architecture, feature_shape=(1, 1, 2), relative=[True], state=identity, action=identity
        )
    )
    network.predict = lambda *_: CHUNK
    network.decode_chunk = lambda *_: CHUNK
    network._denoise_chunk = lambda *_: CHUNK.flatten(1)
    return network


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("patch_l1", (1 + 0 + 2) / 3),
        ("patch_diffusion", (1 + 0 + 4) / 3),
        ("vanilla_bc", (1 + 0 + 4) / 3),
        ("det", (1 + 0 + 4) / 3 + 0.05 * abs(3 - 2 * 1 + 0)),
        # With mean 1 and variance 1, the KL divergence is 1/2 for every one of the 32 latent dimensions.
        ("cvae", (1 + 0 + 4) / 3 + 0.01 * 16 + 0.01 * (1 + 2) / 2),
    ],
)
def test_loss_equals_its_closed_form_and_ignores_padding(name, expected):
    network = create_constant_network(name)
    if name == "cvae":
        network.posterior[-1].weight.data.zero_()
        network.posterior[-1].bias.data = torch.tensor([1.0] * 32 + [0.0] * 32)
    targets = Targets(ACTIONS, IS_VALID, torch.ones(1, network.noise_size))
    assert network.compute_loss(INPUTS, targets).item() == pytest.approx(expected)


def test_normalizer_bounds_a_constant_joint():
    normalizer = Normalizer.from_samples(np.column_stack([np.linspace(-1, 1, 100), np.zeros(100)]))
    assert abs(normalizer.normalize_and_clip(np.array([0, 1e-3]))[1]) < 0.05
    assert np.abs(normalizer.normalize_and_clip(np.array([1e6, -1e6]))).max() <= 6


def test_patch_context_equals_the_state_token_of_the_full_last_layer():
    network = create_constant_network("patch_l1")
    inputs = INPUTS._replace(features=torch.randn(1, 1, 1, 1, 2))
    patches = network.patch_projection(inputs.features.flatten(1, 3))
    tokens = torch.cat([network.state_projection(inputs.state), patches], dim=1) + network.position_embedding
    assert torch.allclose(network.compute_context(inputs), network.trunk(tokens)[:, 0], atol=1e-5)
