"""The IRIS networks: a CVAE transformer, the same without its latent, and a single-frame MLP."""

import numpy as np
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

LATENT_SIZE = 32


def compute_smoothness_loss(chunk: Tensor, is_valid: Tensor, order: int) -> Tensor:
    """The mean absolute finite difference of that `order`, along the steps of (batch, steps, joints) `chunk`."""
    return compute_masked_mean(chunk.diff(n=order, dim=1).abs(), is_valid[:, order:])


def _compute_squared_error(chunk: Tensor, targets: Targets) -> Tensor:
    return compute_masked_mean((chunk - targets.actions).square(), targets.is_valid)


class DeterministicTransformer(FeatureNetwork):
    def __init__(self, config: NetworkConfig, latent_token_count: int = 0) -> None:
        super().__init__(config)
        camera_count, token_count, channel_count = config.feature_shape
        architecture = config.architecture
        width = architecture.width
        self.vision_projection = nn.Linear(token_count * channel_count, width)  # Shared by all cameras and the goal.
        self.state_projection = nn.Linear(self.state_size, width) if architecture.uses_state else None
        fused_count = camera_count + int(architecture.uses_state) + int(architecture.uses_goal_difference)
        self.fusion = create_mlp(fused_count * width, width, 1, width)
        sequence_length = latent_token_count + architecture.history + int(architecture.uses_goal)
        self.position_embedding = create_embedding(sequence_length, width)
        self.encoder = self.create_encoder_stack()
        self.queries = create_embedding(architecture.steps, width)
        self.decoder = nn.ModuleList(self.create_layer(nn.TransformerDecoderLayer) for _ in range(architecture.layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, self.joint_count))

    def decode_chunk(self, inputs: Inputs, latent_tokens: list[Tensor]) -> Tensor:
        """(batch, steps, joints). Every latent token is (batch, 1, width)."""
        inputs = self.standardize_inputs(inputs)
        frames = self.vision_projection(inputs.features.flatten(3))
        goal = self.vision_projection(inputs.goal.flatten(1))[:, None]
        frame_inputs = [frames.flatten(2)]
        if self.architecture.uses_goal_difference:
            frame_inputs.append(goal - frames[:, :, 0])
        if self.state_projection is not None:
            frame_inputs.append(self.state_projection(inputs.state))
        tokens = [*latent_tokens, self.fusion(torch.cat(frame_inputs, dim=2))]
        if self.architecture.uses_goal:
            tokens.append(goal)
        memory = self.encoder(torch.cat(tokens, dim=1) + self.position_embedding)
        step_tokens = self.queries.expand(len(memory), -1, -1)
        for layer in self.decoder:
            step_tokens = layer(step_tokens, memory)
        return self.head(step_tokens)

    def predict(self, inputs: Inputs) -> Tensor:
        return self.decode_chunk(inputs, [])

    def compute_loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        chunk = self.predict(inputs)
        return _compute_squared_error(chunk, targets) + 0.05 * compute_smoothness_loss(chunk, targets.is_valid, 2)


class Cvae(DeterministicTransformer):
    noise_size = LATENT_SIZE

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config, latent_token_count=1)
        width = config.architecture.width
        self.latent_projection = nn.Linear(LATENT_SIZE, width)
        self.posterior = create_mlp(config.architecture.steps * self.joint_count, width, 2, 2 * LATENT_SIZE)

    def predict(self, inputs: Inputs) -> Tensor:
        prior_mean = inputs.state.new_zeros(len(inputs.state), 1, LATENT_SIZE)
        return self.decode_chunk(inputs, [self.latent_projection(prior_mean)])

    def compute_loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        masked_actions = targets.actions * targets.is_valid[..., None]
        mean, log_variance = self.posterior(masked_actions.flatten(1)).chunk(2, dim=1)
        latent = mean + (log_variance / 2).exp() * targets.noise
        chunk = self.decode_chunk(inputs, [self.latent_projection(latent)[:, None]])
        kl_divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=1).mean() / 2
        error = _compute_squared_error(chunk, targets)
        return error + 0.01 * kl_divergence + 0.01 * compute_smoothness_loss(chunk, targets.is_valid, 1)


class VanillaBc(FeatureNetwork):
    """It predicts only the last step. The earlier steps of a relative joint move to it at a constant velocity."""

    zero_offset: Tensor
    step_fractions: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        camera_count, token_count, channel_count = config.feature_shape
        architecture = config.architecture
        input_size = (camera_count + int(architecture.uses_goal)) * token_count * channel_count
        if architecture.uses_state:
            input_size += self.state_size
        self.head = create_mlp(input_size, architecture.width, architecture.layers, self.joint_count)
        zero_offset = torch.from_numpy(config.action.normalize_values(np.zeros(self.joint_count)))
        fractions = torch.arange(1, architecture.steps + 1)[:, None] / architecture.steps
        self.register_buffer("zero_offset", zero_offset, persistent=False)
        self.register_buffer(
            "step_fractions", torch.where(torch.tensor(config.relative), fractions, 1), persistent=False
        )

    def predict(self, inputs: Inputs) -> Tensor:
        inputs = self.standardize_inputs(inputs)
        tensors = [inputs.features]
        if self.architecture.uses_goal:
            tensors.append(inputs.goal)
        if self.architecture.uses_state:
            tensors.append(inputs.state)
        last_step = self.head(torch.cat([tensor.flatten(1) for tensor in tensors], dim=1))[:, None]
        return last_step + (1 - self.step_fractions) * (self.zero_offset - last_step)

    def compute_loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        return _compute_squared_error(self.predict(inputs), targets)
