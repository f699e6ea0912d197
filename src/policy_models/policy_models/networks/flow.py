"""Patch Policy's default head. It is trained by flow matching, so it selects one of the demonstrated modes."""

import math

import torch
from torch import Tensor, nn

from policy_models.networks.config import NetworkConfig
from policy_models.networks.network import GatedBlock, Inputs, Network, Targets, compute_masked_mean

_FLOW_STEPS = 6
_TIME_EMBEDDING_SIZE = 16


class PatchFlow(Network):
    """It generates every `knot_stride`-th step, and interpolates the others.

    The flow runs from noise, at time 0, to the knots, at time 1. The denoiser predicts the knots, with an L1 loss.
    """

    knot_mean: Tensor
    knot_scale: Tensor
    interpolation: Tensor

    def __init__(self, config: NetworkConfig, noise_draw_count: int = 1) -> None:
        """`noise_draw_count` is for every training sample."""
        super().__init__(config)
        architecture = config.architecture
        width = architecture.width
        self.sample_size = config.initial_noise_size
        knot_count = self.sample_size // self.joint_count
        self.register_buffer("knot_mean", torch.zeros(knot_count, self.joint_count))
        self.register_buffer("knot_scale", torch.ones(knot_count, self.joint_count))
        distances = torch.arange(architecture.steps)[:, None] / architecture.knot_stride - torch.arange(knot_count)
        self.register_buffer("interpolation", (1 - distances.abs()).clamp(min=0), persistent=False)
        self.noise_size = noise_draw_count * (1 + self.sample_size)
        self.trunk = nn.Sequential(
            nn.Linear(math.prod(config.feature_shape) + self.state_size, width),
            *(GatedBlock(width, architecture.dropout) for _ in range(architecture.layers)),
        )
        self.sample_projection = nn.Linear(self.sample_size + _TIME_EMBEDDING_SIZE, width)
        self.denoiser = nn.Sequential(
            *(GatedBlock(width, architecture.dropout) for _ in range(architecture.layers)),
            nn.LayerNorm(width),
            nn.Linear(width, self.sample_size),
        )

    def fit_knot_statistics(self, actions: Tensor) -> None:
        """From (samples, steps, joints). Scaled by knot, the first offsets weigh as much as the larger, later ones."""
        knots = actions[:, :: self.architecture.knot_stride]
        self.knot_mean[:] = knots.mean(dim=0)
        self.knot_scale[:] = knots.std(dim=0, correction=0).clamp(min=0.05)

    def _encode_knots(self, actions: Tensor) -> Tensor:
        """Compress large offsets, so that the small corrections near a goal count in the loss."""
        knots = (actions[:, :: self.architecture.knot_stride] - self.knot_mean) / self.knot_scale
        return torch.asinh(3 * knots) / 1.4

    def _decode_knots(self, sample: Tensor) -> Tensor:
        knots = torch.sinh(1.4 * sample.clamp(-4, 4)).unflatten(1, (-1, self.joint_count)) / 3
        return self.interpolation @ (self.knot_mean + self.knot_scale * knots)

    def _compute_context(self, inputs: Inputs) -> Tensor:
        return self.trunk(torch.cat([inputs.features.flatten(1), inputs.state[:, 0]], dim=1))

    def _denoise_sample(self, context: Tensor, sample: Tensor, time: Tensor) -> Tensor:
        frequencies = math.pi / 2 * torch.arange(1, _TIME_EMBEDDING_SIZE + 1, device=time.device)
        return self.denoiser(context + self.sample_projection(torch.cat([sample, (time * frequencies).cos()], dim=-1)))

    def forward(self, packed: Tensor) -> Tensor:
        """`packed` ends with the initial noise."""
        values, noise = packed.split([len(packed) - self.sample_size, self.sample_size])
        return self.predict(self.unpack_inputs(values), noise[None]).flatten(1)

    def predict(self, inputs: Inputs, noise: Tensor | None = None) -> Tensor:
        """`noise` is (batch, sample_size), and 0 by default."""
        context = self._compute_context(inputs)
        sample = context.new_zeros(len(context), self.sample_size) if noise is None else noise
        for step in range(_FLOW_STEPS):
            denoised = self._denoise_sample(context, sample, torch.full_like(context[:, :1], step / _FLOW_STEPS))
            sample = sample + (denoised - sample) / (_FLOW_STEPS - step)
        return self._decode_knots(sample)

    def compute_loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        # bf16 would round a keypoint by a third of a pixel.
        with torch.autocast(targets.noise.device.type, enabled=False):
            knots = self._encode_knots(targets.actions)[:, None]
            noise = targets.noise.unflatten(1, (-1, 1 + self.sample_size))
            time = torch.special.ndtr(noise[..., :1])  # The normal CDF makes it uniform.
            sample = torch.lerp(noise[..., 1:], knots.flatten(2), time)
            denoised = self._denoise_sample(self._compute_context(inputs)[:, None], sample, time)
            errors = (denoised.unflatten(2, knots.shape[2:]) - knots).abs().mean(dim=1)
            return compute_masked_mean(errors, targets.is_valid[:, :: self.architecture.knot_stride])
