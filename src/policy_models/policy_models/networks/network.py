"""The base class and building blocks of the networks. Their states and actions are normalized.

The indices within every `nn.Sequential` are part of the stored keys. `networks.storage` has those of the attributes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from policy_models.networks.config import NetworkConfig


class Inputs(NamedTuple):
    features: Tensor
    """(batch, history, cameras, tokens, channels), oldest first."""
    goal: Tensor
    """(batch, tokens, channels) from the first camera."""
    state: Tensor
    """(batch, history, joints + sensor_size)"""


class Targets(NamedTuple):
    actions: Tensor
    """(batch, steps, joints)"""
    is_valid: Tensor
    """(batch, steps), False past the episode's end."""
    noise: Tensor
    """(batch, noise_size) standard normal. The data module samples it, so that training is reproducible."""


class Network(nn.Module):
    noise_size = 0

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.architecture = config.architecture
        self.joint_count = len(config.relative)
        self.state_size = self.joint_count + config.sensor_size

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def predict(self, inputs: Inputs) -> Tensor:
        """(batch, steps, joints)"""
        raise NotImplementedError

    def compute_loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        raise NotImplementedError

    def forward(self, packed: Tensor) -> Tensor:
        """For export: one observation's `Inputs`, flattened and concatenated, to (1, steps * joints)."""
        return self.predict(self.unpack_inputs(packed)).flatten(1)

    def unpack_inputs(self, packed: Tensor) -> Inputs:
        history = self.architecture.history
        feature_shape = self.config.feature_shape
        shapes = [(1, history, *feature_shape), (1, *feature_shape[1:]), (1, history, self.state_size)]
        segments = packed.split([torch.Size(shape).numel() for shape in shapes])
        return Inputs(*(segment.view(shape) for segment, shape in zip(segments, shapes, strict=True)))


class FeatureNetwork(Network):
    """A network that reads the features of a frozen encoder."""

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        self.register_buffer("feature_mean", torch.zeros(config.feature_shape))
        self.register_buffer("feature_scale", torch.ones(config.feature_shape))

    def standardize_inputs(self, inputs: Inputs) -> Inputs:
        features = (inputs.features.float() - self.feature_mean) / self.feature_scale
        goal = (inputs.goal.float() - self.feature_mean[0]) / self.feature_scale[0]
        return Inputs(features, goal, inputs.state)

    def create_layer[Layer](self, layer_type: type[Layer]) -> Layer:
        """A pre-norm transformer layer of this network's size."""
        sizes = self.architecture.width, self.architecture.heads, self.architecture.feed_forward
        return layer_type(*sizes, dropout=0.0, activation="gelu", batch_first=True, norm_first=True)  # type: ignore[call-arg]

    def create_encoder_stack(self) -> nn.Sequential:
        layers = (self.create_layer(nn.TransformerEncoderLayer) for _ in range(self.architecture.layers))
        return nn.Sequential(*layers, nn.LayerNorm(self.architecture.width))


class GatedBlock(nn.Module):
    """A residual block whose gate multiplies features, as a change of coordinate frame does."""

    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.input = nn.Linear(width, 2 * width)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, width)

    def forward(self, values: Tensor) -> Tensor:
        gate, hidden = self.input(self.norm(values)).chunk(2, dim=-1)
        return values + self.output(self.dropout(nn.functional.silu(gate) * hidden))


def compute_masked_mean(values: Tensor, is_valid: Tensor) -> Tensor:
    """Average (batch, steps, joints) `values` over every sample's valid steps, then over samples."""
    totals = torch.where(is_valid, values.mean(dim=2), 0.0).sum(dim=1)
    return (totals / is_valid.sum(dim=1).clamp(min=1)).mean()


def create_embedding(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


def create_mlp(input_size: int, width: int, hidden_layer_count: int, output_size: int) -> nn.Sequential:
    modules: list[nn.Module] = []
    for size in [input_size, *[width] * (hidden_layer_count - 1)]:
        modules += [nn.Linear(size, width), nn.GELU()]
    return nn.Sequential(*modules, nn.Linear(width, output_size))
