"""A policy's encoder on disk: its weights, and sample images for calibrating and validating backends."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.files.cache import hash_files
from policy_models.arrays import read_arrays, write_arrays
from policy_models.backends.artifact import ModelArtifact, read_samples, write_samples
from policy_models.encoders.config import EncoderConfig

if TYPE_CHECKING:
    from policy_models.encoders.keypoints import KeypointEncoder
    from policy_models.encoders.model import Encoder

ENCODER_DIRECTORY = "encoder"
_SAMPLES_FILE = "samples.safetensors"
_KEYPOINTS_FILE = "keypoints.safetensors"


def _hash_weights(policy_directory: Path) -> str:
    directory = policy_directory / ENCODER_DIRECTORY
    return hash_files([*directory.glob("config.json"), *sorted(directory.glob("*.safetensors"))])


def write_encoder(
    policy_directory: Path, encoder: "Encoder", source: str, samples: np.ndarray, supports_int8: bool = True
) -> EncoderConfig:
    """Store `encoder`, and return its section of policy.json.

    Args:
        source: The hub name or directory that the backbone was loaded from.
        samples: uint8 (samples, cameras, 224, 224, 3).
        supports_int8: Whether `samples` are the robot's real images, which int8 calibration requires.
    """
    encoder.backbone.save_pretrained(policy_directory / ENCODER_DIRECTORY)
    try:
        write_samples(policy_directory / _SAMPLES_FILE, encoder, samples, supports_int8)
    except (ValueError, RuntimeError, TypeError) as error:
        raise UnderstudyError(f"The encoder '{source}' cannot take 224x224 images: {error}") from None
    return EncoderConfig(
        source=source,
        sha256=_hash_weights(policy_directory),
        is_vit=encoder.is_vit,
        pooling=encoder.pooling,
        grid_size=encoder.grid_size,
        dither_std=encoder.dither_std,
    )


def write_keypoint_encoder(policy_directory: Path, encoder: "KeypointEncoder", samples: np.ndarray) -> EncoderConfig:
    """As `write_encoder`. It moves `encoder` to the CPU."""
    (policy_directory / ENCODER_DIRECTORY).mkdir(exist_ok=True)
    weights = {key: tensor.numpy() for key, tensor in encoder.cpu().state_dict().items()}
    write_arrays(policy_directory / ENCODER_DIRECTORY / _KEYPOINTS_FILE, weights)
    write_samples(policy_directory / _SAMPLES_FILE, encoder, samples, supports_int8=False)
    return EncoderConfig(
        source="the dataset",
        sha256=_hash_weights(policy_directory),
        is_vit=False,
        pooling="learned_keypoints",
        grid_size=0,
        preprocessing="crop, bilinear 224x224, area 96x96",
    )


def _load_keypoint_encoder(policy_directory: Path) -> "KeypointEncoder":
    import torch

    from policy_models.encoders.keypoints import KeypointEncoder

    weights = read_arrays(policy_directory / ENCODER_DIRECTORY / _KEYPOINTS_FILE)
    encoder = KeypointEncoder(len(weights["mean"]), len(weights.get("state_estimators.0.3.bias", ())))
    encoder.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})
    return encoder


def read_encoder(policy_directory: Path, config: EncoderConfig) -> ModelArtifact:
    """Verify the encoder's checksum. The weights are loaded, and torch is imported, only on demand."""

    is_learned = config.pooling == "learned_keypoints"

    def load_module() -> "Encoder | KeypointEncoder":
        if is_learned:
            return _load_keypoint_encoder(policy_directory)
        from policy_models.encoders.model import Encoder, load_backbone

        backbone = load_backbone(policy_directory.absolute() / ENCODER_DIRECTORY)
        return Encoder(backbone, config.pooling, config.grid_size, config.dither_std)

    if _hash_weights(policy_directory) != config.sha256:
        raise UnderstudyError(
            f"{policy_directory / ENCODER_DIRECTORY} is not the encoder that the policy was trained with"
        )
    samples = read_samples(policy_directory / _SAMPLES_FILE)
    return ModelArtifact(config.cache_key, load_module, *samples, config.is_vit, is_fp32_only=is_learned)
