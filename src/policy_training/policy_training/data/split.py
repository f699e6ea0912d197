"""The input of every training method: a dataset's episodes, split, and the cameras and sensors to train on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from episode_io.corrections import select_demonstrations
from episode_io.dataset import Dataset, Episode, concatenate_actions
from episode_io.media.frames import sample_frames
from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.features import DataSchema, FeatureSpec, find_mismatches
from policy_core.robot.schema import Crop, RobotConfig
from policy_evaluation.alignment import align_dataset
from policy_models.metadata import PolicyMetadata, Preset, compute_action_range
from policy_models.normalizer import Normalizer
from policy_training.data.sensors import fit_sensor_normalizer, read_sensor_values

_SAMPLE_COUNT = 24


@dataclass(frozen=True)
class DatasetSplit:
    dataset: Dataset
    robot: RobotConfig | None
    cameras: dict[str, Crop | None]
    training: list[Episode]
    held_out: list[Episode]
    """Only for `eval`: nothing is trained or selected on them."""
    validation: list[Episode] = field(default_factory=list)
    """They select a network's checkpoint, and are not trained on."""
    features: list[FeatureSpec] = field(default_factory=list)
    """The sensors that the policy must take as inputs."""
    stored_sensor_normalizer: Normalizer | None = None
    """That of a policy whose training is continued."""

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        holdout: int | None,
        robot: RobotConfig | None = None,
        uses_images: bool = True,
        uses_sensors: bool = True,
    ) -> Self:
        """Hold out the last `holdout` episodes, but never a correction. `robot` replaces the dataset's robot file.

        By default, a tenth is held out from the older half, since the newest may have been recorded to fix a failure.
        Appending an episode then never moves another from `held_out` to `training`.
        """
        dataset = select_demonstrations(dataset)
        episodes = dataset.episodes
        candidates = [index for index, episode in enumerate(episodes) if not episode.is_correction]
        if holdout is None:
            indices = candidates[1::5][: max(len(candidates) // 10, 1) if len(candidates) > 2 else 0]
        elif holdout < len(episodes):
            indices = candidates[max(len(candidates) - holdout, 0) :]
        else:
            raise UnderstudyError(f"--holdout {holdout} leaves none of {len(episodes)} episodes to train on")
        features = list(dataset.sensor_features) if uses_sensors else []
        # A dataset stores the specs of its robot file's sensors, so it trains without their plug-ins.
        required_features = features if robot else []
        robot = robot or dataset.robot
        if robot:
            _require_same_robot(dataset, robot, required_features)
        cameras = _select_cameras(dataset, robot) if uses_images else {}
        training = [episode for index, episode in enumerate(episodes) if index not in indices]
        return cls(dataset, robot, cameras, training, [episodes[index] for index in indices], features=features)

    @classmethod
    def from_policy(cls, metadata: PolicyMetadata, dataset: Dataset) -> Self:
        """The split that `metadata` records, with all new episodes in `training`."""
        dataset = align_dataset(metadata, dataset)

        def select_episodes(fingerprints: list[str]) -> list[Episode]:
            return [episode for episode in dataset.episodes if episode.fingerprint in fingerprints]

        if not select_episodes(metadata.trained_on):
            raise UnderstudyError(
                f"{dataset.root} has none of the episodes that the policy was trained on, which it would forget. "
                "Convert the new bags into that dataset"
            )
        excluded = {*metadata.held_out, *metadata.validated_on}
        return cls(
            dataset,
            dataset.robot,
            metadata.cameras,
            training=[episode for episode in dataset.episodes if episode.fingerprint not in excluded],
            held_out=select_episodes(metadata.held_out),
            validation=select_episodes(metadata.validated_on),
            features=metadata.features,
            stored_sensor_normalizer=metadata.sensor_normalizer,
        )

    def split_validation(self) -> Self:
        """Move a twentieth of `training`, from its older half, to `validation`, unless nothing is held out."""
        candidates = [index for index, episode in enumerate(self.training) if not episode.is_correction]
        indices = candidates[2::8][: len(candidates) // 20 if self.held_out else 0]
        training = [episode for index, episode in enumerate(self.training) if index not in indices]
        return replace(self, training=training, validation=[self.training[index] for index in indices])

    def get_relative_joints(self) -> list[bool]:
        """By joint, False for a gripper, whose target does not depend on its position. It is alone in its group."""
        groups = self.robot.groups.values() if self.robot else []
        grippers = {name for group in groups if len(group.joints) == 1 for name in group.joints}
        return [name not in grippers for name in self.dataset.joint_names]

    def sample_images(self) -> np.ndarray:
        """uint8 (samples, cameras, 224, 224, 3) from the training episodes."""
        return sample_frames(self.training, self.cameras, _SAMPLE_COUNT)

    @cached_property
    def sensor_normalizer(self) -> Normalizer | None:
        return self.stored_sensor_normalizer or fit_sensor_normalizer(self.training, self.features)

    def read_sensor_values(self, episodes: list[Episode]) -> np.ndarray:
        """(frames of all episodes, sensor size), normalized by the training episodes' statistics."""
        return read_sensor_values(episodes, self.features, self.sensor_normalizer)

    def require_no_sensors(self, method_label: str) -> None:
        """For a method that cannot take sensors as inputs, so that it never ignores one silently."""
        if self.features:
            keys = ", ".join(feature.key for feature in self.features)
            raise UnderstudyError(f"{method_label} cannot take the dataset's {keys} as input. Pass --no-sensors")

    def create_metadata(self, family: str, preset: Preset, **fields: Any) -> PolicyMetadata:
        """The metadata of a policy trained on this split. `fields` are the family's fields of `PolicyMetadata`."""
        return PolicyMetadata(
            family=family,
            preset=preset,
            robot=self.robot.name if self.robot else None,
            units="rad" if self.dataset.robot else "dataset",
            is_simulated=self.dataset.is_simulated,
            fps=self.dataset.fps,
            joint_names=self.dataset.joint_names,
            action_range=compute_action_range(concatenate_actions(self.training)),
            cameras=self.cameras,
            trained_on=[episode.fingerprint for episode in self.training],
            held_out=[episode.fingerprint for episode in self.held_out],
            validated_on=[episode.fingerprint for episode in self.validation],
            features=self.features,
            sensor_normalizer=self.sensor_normalizer,
            **fields,
        )


def _require_same_robot(dataset: Dataset, robot: RobotConfig, features: list[FeatureSpec]) -> None:
    """`robot` must have the dataset's joints and rate, at least one of its cameras, and sensors for `features`."""
    cameras = [name for name in dataset.cameras if robot.find_camera(name)] or dataset.cameras
    robot_schema = (robot if features else robot.model_copy(update={"sensors": {}})).get_schema()
    if errors := find_mismatches(DataSchema("it", dataset.joint_names, cameras, dataset.fps, features), robot_schema):
        raise UnderstudyError(f"{dataset.root} is not {robot.name}'s: {'; '.join(errors)}")


def _select_cameras(dataset: Dataset, robot: RobotConfig | None) -> dict[str, Crop | None]:
    """With a robot, only those of the dataset's cameras that it has, with its crops."""
    cameras: dict[str, Crop | None] = dict.fromkeys(dataset.cameras)
    if robot:
        cameras = {name: robot.cameras[robot_name].crop for name in cameras if (robot_name := robot.find_camera(name))}
    if not cameras:
        raise UnderstudyError(f"{dataset.root} has no cameras. --no-images trains on joint states alone")
    if unused_cameras := [name for name in dataset.cameras if name not in cameras]:
        log_info(f"Leaving out camera {', '.join(unused_cameras)}, which the robot file does not have")
    dataset.require_videos(list(cameras))
    return cameras
