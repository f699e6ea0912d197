"""Fine-tunes a ViT on a dataset's frames, and writes it as an `AutoModel` directory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output
from policy_core.sensors.images import MODEL_SIZE
from policy_models.encoders.model import Encoder, load_backbone
from policy_training.data.backbone import DINOV2
from policy_training.data.split import DatasetSplit
from policy_training.encoders.contrastive import Byol, InfoNce
from policy_training.encoders.data_module import FRAME_STRIDE, ContrastiveDataModule
from policy_training.encoders.provenance import PROVENANCE_FILE, EncoderProvenance
from policy_training.trainer.run import start_run
from policy_training.trainer.trainer import CURVES_DIRECTORY, TrainerConfig

_REFERENCE_EPOCHS = 12
_REFERENCE_BATCH_SIZE = 128


@dataclass(frozen=True)
class EncoderTrainingConfig:
    """`ContrastiveDataModule` describes `view_size`, `bank_row_count`, `shares_crop` and `is_plain`."""

    trainer: TrainerConfig
    view_size: int
    bank_row_count: int
    shares_crop: bool = False
    objective: Literal["infonce", "byol"] = "infonce"
    is_plain: bool = False
    encoder: str = DINOV2
    subfolder: str = ""


def create_encoder_config(is_reference: bool, frame_count: int) -> EncoderTrainingConfig:
    """`frame_count` is the number of training frames."""
    if is_reference:
        steps = -(-_REFERENCE_EPOCHS * frame_count // (FRAME_STRIDE * _REFERENCE_BATCH_SIZE))
        trainer = TrainerConfig(
            steps, _REFERENCE_BATCH_SIZE, 1e-4, uses_cosine_schedule=False, validation_count=_REFERENCE_EPOCHS
        )
        return EncoderTrainingConfig(trainer, view_size=MODEL_SIZE, bank_row_count=20_000)
    trainer = TrainerConfig(150, 16, 1e-4, uses_cosine_schedule=True, validation_count=2)
    return EncoderTrainingConfig(trainer, view_size=MODEL_SIZE // 2, bank_row_count=240, shares_crop=True)


def train_encoder(
    split: DatasetSplit, output_directory: Path, config: EncoderTrainingConfig, overwrite: bool = False
) -> dict[str, Any]:
    """Returns entries for the command's result, or {} in all but the main process."""
    if not split.cameras or config.trainer.batch_size < 2 or len(split.training) < 2:
        raise UnderstudyError("An encoder is trained on the images of at least 2 episodes, in batches of at least 2")
    staging = stage_output(
        output_directory,
        overwrite=overwrite,
        marker=PROVENANCE_FILE,
        inputs=[split.dataset.root],
        managed_names=[CURVES_DIRECTORY],
    )
    with start_run(split, output_directory, staging) as run:
        torch.manual_seed(config.trainer.seed)
        encoder = Encoder(load_backbone(config.encoder, config.subfolder), "cls")
        with run.accelerator.local_main_process_first():
            data = ContrastiveDataModule(
                split, config.view_size, config.is_plain, config.bank_row_count, config.shares_crop
            )
        model = InfoNce(encoder) if config.objective == "infonce" else Byol(encoder)
        initial_error = data.compute_validation_error(model.to(run.accelerator.device))
        backbone = run.fit_model(model, data, config.trainer, config).encoder.backbone
        if run.accelerator.is_main_process:
            is_improved = run.summary["best"]["held_out_error"] < initial_error
            run.summary |= {"initial_error": initial_error, "improved": is_improved}
            if not is_improved:
                log_info(f"Fine-tuning did not lower the retrieval error, so the result is {config.encoder}, unchanged")
                backbone = load_backbone(config.encoder, config.subfolder)
            backbone.save_pretrained(run.staging_directory)
            fingerprints = [episode.fingerprint for episode in split.training]
            provenance = EncoderProvenance(source=config.encoder, objective=config.objective, trained_on=fingerprints)
            (run.staging_directory / PROVENANCE_FILE).write_text(provenance.model_dump_json(indent=2), encoding="utf-8")
    return run.summary
