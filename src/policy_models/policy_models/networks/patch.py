"""Patch Policy: a transformer over all cameras' patch tokens and the state, with an L1 or a diffusion head."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from policy_models.networks.config import NetworkConfig
from policy_models.networks.network import (
    FeatureNetwork,
    Inputs,
    Targets,
    compute_masked_mean,
    create_embedding,
    create_mlp,
)

_DENOISING_STEPS = 10
_TIME_EMBEDDING_SIZE = 32


class _PatchTransformer(FeatureNetwork):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        camera_count, token_count, channel_count = config.feature_shape
        architecture = config.architecture
        self.patch_projection = nn.Linear(channel_count, architecture.width)
        self.state_projection = nn.Linear(self.state_size, architecture.width)
        self.position_embedding = create_embedding(1 + camera_count * token_count, architecture.width)
        self.trunk = self.create_encoder_stack()
        self.context_size = architecture.readout or architecture.width
        self.readout = nn.Linear(self.position_embedding.numel(), self.context_size) if architecture.readout else None
        self.chunk_size = architecture.steps * self.joint_count

    def embed_tokens(self, inputs: Inputs) -> Tensor:
        """(batch, 1 + cameras * tokens, width) the trunk's input. The state's token is first."""
        patches = self.patch_projection(self.standardize_inputs(inputs).features.flatten(1, 3))
        return torch.cat([self.state_projection(inputs.state), patches], dim=1) + self.position_embedding

    def compute_context(self, inputs: Inputs) -> Tensor:
        """(batch, context_size) the head's input."""
        tokens = self.embed_tokens(inputs)
        if self.readout is not None:
            return nn.functional.gelu(self.readout(self.trunk(tokens).flatten(1)))
        # The last layer computes only the state's token, since no other is read.
        tokens = self.trunk[:-2](tokens)
        layer: Any = self.trunk[-2]
        normalized = layer.norm1(tokens)
        token = tokens[:, 0] + layer.self_attn(normalized[:, :1], normalized, normalized, need_weights=False)[0][:, 0]
        return self.trunk[-1](token + layer.linear2(layer.activation(layer.linear1(layer.norm2(token)))))


class PatchL1(_PatchTransformer):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        self.head = create_mlp(self.context_size, self.context_size, 1, self.chunk_size)

    def predict(self, inputs: Inputs) -> Tensor:
        return self.head(self.compute_context(inputs)).unflatten(1, (-1, self.joint_count))

    def compute_loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        return compute_masked_mean((self.predict(inputs) - targets.actions).abs(), targets.is_valid)


class PatchDiffusion(_PatchTransformer):
    """The denoiser predicts the clean chunk. At time t, from 0 to 1, the noise has the weight sin(t * pi / 2)."""

    initial_noise: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        self.noise_size = self.chunk_size + 1
        input_size = self.context_size + self.chunk_size + _TIME_EMBEDDING_SIZE
        self.denoiser = create_mlp(input_size, 2 * self.context_size, 2, self.chunk_size)
        # Fixed, so that successive chunks select the same mode and can be ensembled.
        self.register_buffer("initial_noise", torch.randn(1, self.chunk_size))

    def _denoise_chunk(self, context: Tensor, noisy_chunk: Tensor, angle: Tensor) -> Tensor:
        time_embedding = (angle * torch.arange(1, _TIME_EMBEDDING_SIZE + 1, device=angle.device)).cos()
        return self.denoiser(torch.cat([context, noisy_chunk, time_embedding], dim=1))

    def predict(self, inputs: Inputs) -> Tensor:
        """Sample by DDIM."""
        context = self.compute_context(inputs)
        chunk = self.initial_noise.expand(len(context), -1)
        for step in range(_DENOISING_STEPS, 0, -1):
            angle = math.pi / 2 * step / _DENOISING_STEPS
            next_angle = math.pi / 2 * (step - 1) / _DENOISING_STEPS
            denoised = self._denoise_chunk(context, chunk, torch.full_like(context[:, :1], angle))
            residual = chunk - math.cos(angle) * denoised
            chunk = math.cos(next_angle) * denoised + math.sin(next_angle) * residual / math.sin(angle)
        return chunk.unflatten(1, (-1, self.joint_count))

    def compute_loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        angle = math.pi / 2 * torch.special.ndtr(targets.noise[:, :1])  # The normal CDF makes it uniform.
        noisy_chunk = angle.cos() * targets.actions.flatten(1) + angle.sin() * targets.noise[:, 1:]
        denoised = self._denoise_chunk(self.compute_context(inputs), noisy_chunk, angle).view_as(targets.actions)
        return compute_masked_mean((denoised - targets.actions).square(), targets.is_valid)
