"""The torch definition of the frozen image encoders. Every other backend runs an export of it."""

import hashlib
from pathlib import Path
from typing import Any

import torch
import transformers

from policy_core.errors import UnderstudyError
from policy_core.sensors.images import MODEL_SIZE
from policy_models.encoders.config import Pooling

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

_DITHER_SEED = b"grain"
"""Part of the policy format: trained policies depend on the pattern."""


def load_backbone(source: str | Path, subfolder: str = "", depth_fraction: float = 1.0) -> Any:
    """Load a `transformers` or `timm` model by hub name or directory, with the first `depth_fraction` of its layers."""
    if str(source).startswith((".", "/")) and not Path(source, subfolder).is_dir():
        raise UnderstudyError(f"The encoder directory {Path(source, subfolder)} does not exist")
    try:
        config = transformers.AutoConfig.from_pretrained(str(source), subfolder=subfolder, trust_remote_code=False)
        if depth_fraction < 1:
            config = _truncate_config(config, depth_fraction)
        return transformers.AutoModel.from_pretrained(
            str(source), subfolder=subfolder, config=config, dtype=torch.float32, use_safetensors=True
        ).eval()
    except (OSError, ValueError) as error:
        raise UnderstudyError(f"The encoder '{source}' cannot be loaded: {str(error).splitlines()[0]}") from None


def _truncate_config(config: Any, depth_fraction: float) -> Any:
    values = {key: value for key, value in config.to_dict().items() if key not in ("out_features", "out_indices")}
    if "num_hidden_layers" in values:
        values["num_hidden_layers"] = max(round(config.num_hidden_layers * depth_fraction), 1)
    elif config.model_type == "resnet":
        for key in "depths", "hidden_sizes":
            values[key] = values[key][: max(round(len(values[key]) * depth_fraction), 1)]
    return type(config).from_dict(values)


def _create_dither() -> torch.Tensor:
    """(3, 224, 224) uniform noise with a standard deviation of 1, independent of any library's random generator.

    On textureless surfaces an encoder amplifies faint texture: the video codec's in training, and the camera's when
    live. The dither masks both.
    """
    uniform = torch.tensor(list(hashlib.shake_128(_DITHER_SEED).digest(3 * MODEL_SIZE**2)))
    return ((uniform - 127.5) * 12**0.5 / 256).view(3, MODEL_SIZE, MODEL_SIZE)


class Encoder(torch.nn.Module):
    """Normalization, a backbone and pooling. `EncoderConfig` describes the arguments."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, backbone: Any, pooling: Pooling, grid_size: int = 0, dither_std: float = 0.0) -> None:
        super().__init__()
        self.is_vit = hasattr(backbone.config, "patch_size")
        if not pooling.endswith("grid") and self.is_vit != (pooling == "cls"):
            expected_type = "convolutional network" if self.is_vit else "ViT"
            raise UnderstudyError(f"This policy's encoder must be a {expected_type}")
        self.backbone = backbone
        self.pooling = pooling
        self.grid_size = grid_size
        self.dither_std = dither_std
        mlps = [module for name, module in backbone.named_modules() if name.endswith(".mlp")]
        if pooling == "cls" and mlps:
            # Only the CLS token is read after the last layer, so that layer's MLP can skip the patch tokens.
            mlps[-1].register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])
        mean = 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self.register_buffer("mean", mean - dither_std * _create_dither() if dither_std else mean)
        self.register_buffer("std", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """uint8 (cameras, 224, 224, 3) to (cameras, tokens, channels)."""
        features = self.backbone((images.permute(0, 3, 1, 2).float() - self.mean) / self.std).last_hidden_state
        if self.pooling == "cls":
            return features[:, :1]
        if self.pooling == "mean":
            return features.mean(dim=(2, 3))[:, None]
        if self.pooling == "keypoints":
            return compute_spatial_softmax(features)[:, None]
        if self.is_vit:
            patches_per_side = MODEL_SIZE // self.backbone.config.patch_size
            # Patch tokens come last, after the CLS token and any register tokens.
            features = features[:, -(patches_per_side**2) :]
            if not self.grid_size:
                return features
            features = features.transpose(1, 2).unflatten(2, (patches_per_side, patches_per_side))
        if self.pooling == "soft_grid":  # Overlapping cells encode an object's position within a cell.
            radius = features.shape[2] // self.grid_size // 2
            features = torch.nn.functional.avg_pool2d(features, 2 * radius + 1, 1, radius, count_include_pad=False)
        pooled = torch.nn.functional.adaptive_avg_pool2d(features, self.grid_size or features.shape[2])
        return pooled.flatten(2).transpose(1, 2)


def compute_spatial_softmax(feature_maps: torch.Tensor) -> torch.Tensor:
    """(batch, channels, height, width) to (batch, 2 * channels): every channel's expected x and y, from -1 to 1."""
    # Computed on the device, since a CUDA graph cannot capture a copy from the host.
    y, x = (2 * torch.arange(size, device=feature_maps.device) / (size - 1) - 1 for size in feature_maps.shape[2:])
    coordinates = torch.stack([x.repeat(len(y)), y[:, None].repeat(1, len(x)).flatten()], dim=1)
    return (feature_maps.flatten(2).softmax(dim=2) @ coordinates).flatten(1)
