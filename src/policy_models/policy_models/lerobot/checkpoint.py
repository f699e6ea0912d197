"""Reads a checkpoint's JSON files. It names neither joints nor a frame rate, so those come from its dataset."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from policy_core.errors import UnderstudyError
from policy_core.features import FeatureSpec
from policy_core.files.documents import parse_json, validate_document
from policy_core.registry import Registry
from policy_models.arrays import read_arrays
from policy_models.metadata import PolicyMetadata, compute_action_range

FAMILY = "lerobot"
STATE_KEY = "observation.state"
_CONFIG_FILE = "config.json"
_TRAINING_FILE = "train_config.json"
_PREPROCESSOR_FILE = "policy_preprocessor.json"
_TYPES_WITHOUT_LANGUAGE = "act", "diffusion"


class _Feature(BaseModel):
    type: str


class _PolicyConfig(BaseModel):
    type: str
    input_features: dict[str, _Feature]
    n_obs_steps: int = Field(ge=1, le=16)
    n_action_steps: int = Field(default=1, ge=1)
    chunk_size: int | None = Field(default=None, ge=1)


class _DatasetConfig(BaseModel):
    repo_id: str = ""
    root: str | None = None
    episodes: list[int] | None = None
    exclude_episodes: list[int] | None = None


class _TrainingConfig(BaseModel):
    dataset: _DatasetConfig = _DatasetConfig()


class _ProcessorStep(BaseModel):
    registry_name: str = ""
    config: dict[str, Any] = Field(default_factory=dict)
    state_file: str = ""


class _Preprocessor(BaseModel):
    steps: list[_ProcessorStep]


def _read_document[Model: BaseModel](model: type[Model], path: Path) -> Model:
    return validate_document(model, parse_json(path.read_bytes(), path), path)


@dataclass(frozen=True)
class Checkpoint:
    directory: Path
    """The one with the weights, which `lerobot-train` names pretrained_model."""
    config: _PolicyConfig
    training: _DatasetConfig
    steps: dict[str, _ProcessorStep]
    """The preprocessor's, by name."""

    @classmethod
    def find(cls, directory: Path) -> Self | None:
        """The checkpoint in `directory`, or in its pretrained_model."""
        if (directory / "pretrained_model").is_dir():
            directory /= "pretrained_model"
        if not any((directory / name).is_file() for name in (_TRAINING_FILE, _PREPROCESSOR_FILE)):
            return None
        for name in _CONFIG_FILE, _PREPROCESSOR_FILE, "model.safetensors*":
            if not any(directory.glob(name)):
                raise UnderstudyError(f"The LeRobot checkpoint {directory} has no {name.rstrip('*')}")
        training_path = directory / _TRAINING_FILE
        training = _read_document(_TrainingConfig, training_path) if training_path.exists() else _TrainingConfig()
        steps = {
            step.registry_name: step for step in _read_document(_Preprocessor, directory / _PREPROCESSOR_FILE).steps
        }
        return cls(directory, _read_document(_PolicyConfig, directory / _CONFIG_FILE), training.dataset, steps)

    def read_training_dataset(self) -> Any:
        """The `Dataset` at the path that training used. A relative one started in a parent of the checkpoint."""
        cache = Path(os.environ.get("HF_HOME", "~/.cache/huggingface"), "lerobot")
        path = Path(self.training.root or Path(os.environ.get("HF_LEROBOT_HOME", cache), self.training.repo_id))
        dataset_format = Registry.FORMATS.load_extension(FAMILY)()
        for parent in self.directory.resolve().parents:
            if dataset_format.is_dataset(candidate := parent / path.expanduser()):
                return dataset_format.read_dataset(candidate, None, None)
        raise UnderstudyError(
            f"The LeRobot checkpoint {self.directory} does not name its joints, and its dataset is not at {path}. "
            "Run `understudy calibrate` with the checkpoint and that dataset"
        )

    @property
    def _renamed_keys(self) -> dict[str, str]:
        return self.steps.get("rename_observations_processor", _ProcessorStep()).config.get("rename_map", {})

    def find_image_key(self, camera: str) -> str:
        """The dataset's feature for `camera`; empty if the policy does not take it."""
        keys = f"observation.images.{camera}", f"observation.{camera}"
        return next((key for key in keys if self._renamed_keys.get(key, key) in self.config.input_features), "")

    def create_metadata(self, dataset: Any) -> PolicyMetadata:
        """`dataset` is the `Dataset` that it was trained on, perhaps with later episodes."""
        self._check_joints(dataset)
        inputs = self.config.input_features
        cameras = list(filter(self.find_image_key, dataset.cameras))
        image_keys = [key for key, feature in inputs.items() if feature.type == "VISUAL"]
        # A fine-tuned model may have fewer cameras than its base, whose names it takes.
        if len(cameras) < len(image_keys) and not (self._renamed_keys and cameras):
            raise UnderstudyError(f"The checkpoint takes {', '.join(image_keys)}. {dataset.root} lacks one in color")
        dataset.require_videos(cameras)
        robot = dataset.robot
        episodes = [
            episode
            for episode in dataset.episodes
            if episode.index in (self.training.episodes or [episode.index])
            and episode.index not in (self.training.exclude_episodes or [])
        ] or dataset.episodes
        has_language = self.config.type not in _TYPES_WITHOUT_LANGUAGE
        return PolicyMetadata(
            family=FAMILY,
            preset="reference",
            robot=robot and robot.name,
            units="rad" if robot else "dataset",
            is_simulated=dataset.is_simulated,
            fps=dataset.fps,
            joint_names=dataset.joint_names,
            action_range=compute_action_range(np.concatenate([episode.action for episode in episodes])),
            cameras={name: robot.cameras[name].crop if robot and name in robot.cameras else None for name in cameras},
            image_sizes={name: episodes[0].get_image_size(name) for name in cameras},
            trained_on=[episode.fingerprint for episode in episodes],
            features=[
                FeatureSpec.from_names(key, feature.names)
                for key, feature in episodes[0].extra_features.items()
                if key in inputs and inputs[key].type == "ENV"
            ],
            chunk_steps=self.config.chunk_size or self.config.n_action_steps,
            tasks=sorted({episode.task for episode in episodes}) if has_language else [],
        )

    def _check_joints(self, dataset: Any) -> None:
        """The dataset must cover the values that the checkpoint was normalized with, column by column."""
        step = self.steps.get("normalizer_processor")
        if not step or not step.state_file:
            raise UnderstudyError(f"{self.directory} has no normalization statistics. Train it on a dataset first")
        columns = {STATE_KEY: np.concatenate([episode.state for episode in dataset.episodes])}
        if not self.steps.get("relative_actions_processor", _ProcessorStep()).config.get("enabled"):
            columns["action"] = np.concatenate([episode.action for episode in dataset.episodes])
        keys = [f"{key}.{name}" for key in columns for name in ("min", "max")]
        statistics = read_arrays(self.directory / Path(step.state_file).name, *keys)
        for key, values in columns.items():
            low, high = statistics[f"{key}.min"], statistics[f"{key}.max"]
            if (
                values.shape[1:] != low.shape
                or (np.maximum(values.min(axis=0) - low, high - values.max(axis=0)) > 1e-3 * (high - low) + 1e-5).any()
            ):
                raise UnderstudyError(
                    f"The checkpoint {self.directory} was not trained on {dataset.root}: the ranges of their {key} "
                    "differ. Run `understudy calibrate` with the checkpoint and its dataset"
                )
