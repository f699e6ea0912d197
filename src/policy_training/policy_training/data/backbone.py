"""The pretrained backbone that a policy's encoder is built from."""

from dataclasses import dataclass
from pathlib import Path

from policy_core.cli.console import log_info
from policy_models.encoders.config import EncoderConfig, Pooling
from policy_models.encoders.storage import write_encoder
from policy_training.data.split import DatasetSplit

DINOV2 = "facebook/dinov2-small"
TRUNCATABLE_RESNET = "microsoft/resnet-18"
"""The `transformers` implementation, whose last stages can be dropped, unlike those of `timm`'s."""


@dataclass(frozen=True)
class BackboneConfig:
    """The arguments of `load_backbone` and `Encoder`."""

    source: str
    pooling: Pooling
    grid_size: int = 0
    depth_fraction: float = 1.0
    subfolder: str = ""
    dither_std: float = 0.0

    def write_encoder(self, policy_directory: Path, split: DatasetSplit) -> EncoderConfig | None:
        """Store the encoder with samples of the training images. None if `split` has no cameras."""
        if not split.cameras:
            return None
        from policy_models.encoders.model import Encoder, load_backbone

        log_info("Preparing the encoder")
        backbone = load_backbone(self.source, self.subfolder, self.depth_fraction)
        encoder = Encoder(backbone, self.pooling, self.grid_size, self.dither_std)
        return write_encoder(policy_directory, encoder, self.source, split.sample_images())
