"""policy.json: everything about a policy except its arrays. Field aliases are the stored keys; see docs/formats.md."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from policy_core.errors import UnderstudyError
from policy_core.features import DataSchema, FeatureSpec, find_mismatches
from policy_core.files.documents import StrictModel, parse_json, validate_document
from policy_core.registry import Registry
from policy_core.robot.schema import Crop, RobotConfig
from policy_core.robot.settings import PositiveFloat
from policy_models.backends.precision import PrecisionResult
from policy_models.encoders.config import EncoderConfig
from policy_models.knn.config import Demonstration, KnnConfig
from policy_models.networks.config import NetworkConfig
from policy_models.normalizer import Normalizer

METADATA_FILE = "policy.json"
FORMAT_VERSION = 1
POLICY_ENTRIES = (
    METADATA_FILE, "encoder", "training", "demonstrations",
    *(f"{name}.safetensors" for name in ("samples", "network", "network_samples", "bank", "scenes", "key", "progress")),
)  # fmt: skip
"""The files and directories that the built-in families write into a policy directory."""
NO_DETECTOR_MESSAGE = "it has no stop for unfamiliar scenes, which `understudy calibrate` adds"

BuiltinFamily = Literal["knn_vinn", "patch_policy", "cvae_act"]
Preset = Literal["small", "reference"]


def compute_action_range(actions: np.ndarray) -> list[tuple[float, float]]:
    """The minimum and maximum of every column of (frames, joints) `actions`."""
    return list(zip(actions.min(axis=0).tolist(), actions.max(axis=0).tolist(), strict=True))


def _is_unset(value: object) -> bool:
    return not value


class PolicyMetadata(StrictModel):
    format_version: Annotated[Literal[1], Field(alias="format_version")] = 1
    family: Annotated[str, Field(alias="kind", pattern=r"^[a-z][a-z0-9_]*$")]
    """An entry point of `understudy.families`. It is also the name of the policy's ROS node."""
    preset: Annotated[Preset, Field(alias="preset")]
    robot: Annotated[str | None, Field(alias="robot")]
    """The robot's name. None for a dataset without a robot file."""
    units: Annotated[Literal["rad", "dataset"], Field(alias="units")]
    is_simulated: Annotated[bool, Field(alias="simulated")]
    """Whether any training episode was simulated."""
    fps: Annotated[PositiveFloat, Field(alias="fps")]
    joint_names: Annotated[list[str], Field(alias="joint_names", min_length=1)]
    action_range: Annotated[list[tuple[float, float]], Field(alias="action_range")]
    """By joint, the minimum and maximum demonstrated target."""
    cameras: Annotated[dict[str, Crop | None], Field(alias="cameras")]
    encoder: Annotated[EncoderConfig | None, Field(alias="encoder")] = None
    knn: Annotated[KnnConfig | None, Field(alias="knn")] = None
    network: Annotated[NetworkConfig | None, Field(alias="network")] = None
    trained_on: Annotated[list[str], Field(alias="trained_on")]
    """Episode fingerprints, as are `held_out` and `validated_on`."""
    held_out: list[str] = Field(alias="held_out", default_factory=list)
    validated_on: list[str] = Field(alias="validated_on", default_factory=list)
    """The episodes that selected a network's checkpoint. `eval` does not report them."""
    is_encoder_verified: Annotated[bool, Field(alias="encoder_verified")] = False
    """For an imported bank: whether `encoder` has been shown to reproduce its keys."""
    demonstrations: list[Demonstration] = Field(alias="demonstrations", default_factory=list)
    has_anomaly_detector: Annotated[bool, Field(alias="knows_scenes")] = False
    precision_results: Annotated[dict[str, dict[str, PrecisionResult]], Field(alias="trials")] = Field(
        default_factory=dict
    )
    """By model (`encoder` or `network`), then by backend name."""

    # The following keys are stored only when they are set.
    features: list[FeatureSpec] = Field(alias="features", default_factory=list, exclude_if=_is_unset)
    """The sensor readings that the policy takes from `Observation.features`."""
    sensor_normalizer: Annotated[Normalizer | None, Field(alias="sensor_normalizer", exclude_if=_is_unset)] = None
    """For the concatenation of `features`."""
    estimates_progress: Annotated[bool, Field(alias="estimates_progress", exclude_if=_is_unset)] = False
    chunk_steps: Annotated[int | None, Field(alias="chunk_steps", ge=1, exclude_if=_is_unset)] = None
    """The chunk length of a family that has neither `knn` nor `network`."""
    uses_goal: Annotated[bool, Field(alias="uses_goal", exclude_if=_is_unset)] = False
    """Whether such a family needs `Observation.goal`."""
    image_sizes: dict[str, tuple[int, int]] = Field(alias="image_sizes", default_factory=dict, exclude_if=_is_unset)
    """By camera, the height and width, for a family that takes whole frames instead of preprocessed ones."""
    tasks: list[str] = Field(alias="tasks", default_factory=list, exclude_if=_is_unset)
    """For a policy that takes `Observation.task`, the texts that it was trained on."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(self.action_range) != len(self.joint_names):
            raise ValueError(f"action_range has {len(self.action_range)} entries for {len(self.joint_names)} joints")
        if self.family in get_args(BuiltinFamily):
            if bool(self.encoder) != bool(self.cameras):
                raise ValueError("encoder must be set if and only if there are cameras")
            if not (self.knn if self.family == "knn_vinn" else self.network):
                raise ValueError(f"the settings of a {self.family} policy are missing")
        elif not self.step_count:
            raise ValueError(f"kind {self.family} is not built in, so chunk_steps is required")
        if self.knn and np.size(self.knn.velocity_gains) != self.knn.steps * len(self.knn.lags):
            raise ValueError("knn.momentum needs one value for every step and lag")
        if self.sensor_normalizer and len(self.sensor_normalizer.mean) != self.sensor_size:
            raise ValueError(f"sensor_normalizer needs {self.sensor_size} values, one for every element of features")
        return self

    def save(self, directory: Path) -> None:
        path = directory / METADATA_FILE
        path.unlink(missing_ok=True)  # It may be a hard link into another policy directory.
        path.write_text(self.model_dump_json(indent=2), encoding="utf-8")

    @property
    def step_count(self) -> int:
        """The number of steps that the model predicts."""
        if self.network:
            return self.network.architecture.steps
        return self.knn.steps if self.knn else self.chunk_steps or 0

    @property
    def sensor_size(self) -> int:
        """The total number of elements in `features`."""
        return sum(int(np.prod(feature.shape)) for feature in self.features)

    @property
    def needs_goal(self) -> bool:
        return self.network.architecture.uses_goal if self.network else self.uses_goal

    @property
    def needs_task(self) -> bool:
        """A policy that was trained on one task takes that by default."""
        return len(self.tasks) > 1

    @property
    def is_imported(self) -> bool:
        """Whether the bank has episodes from an .npz file, which have no fingerprints."""
        return not all(demonstration.fingerprint for demonstration in self.demonstrations)

    def get_schema(self, label: str = "the policy") -> DataSchema:
        """What the policy requires of a robot or a dataset."""
        return DataSchema(label, self.joint_names, list(self.cameras), self.fps, self.features, self.robot)

    def check_compatibility(self, robot: RobotConfig, is_simulated: bool) -> list[str]:
        """One message for every reason why this policy must not control `robot`."""
        errors = find_mismatches(self.get_schema("it"), robot.get_schema())
        if self.is_simulated and not is_simulated:
            errors.append("it was trained on simulated data, and this robot is real (or pass sim:=true)")
        if self.is_imported and not self.is_encoder_verified and not is_simulated:
            errors.append(
                "its imported bank has not been verified against its encoder. "
                "Run `understudy calibrate` with the dataset that the bank was built from"
            )
        if robot.policy.disarm_when_done and not self.estimates_progress:
            errors.append("policy.disarm_when_done needs its progress estimate. `understudy calibrate` adds one")
        if self.robot not in (None, robot.name):
            errors.append(f"it was trained for {self.robot}, not {robot.name}")
        for name, crop in self.cameras.items():
            robot_camera_name = robot.find_camera(name)
            if robot_camera_name and (robot_crop := robot.cameras[robot_camera_name].crop) != crop:
                errors.append(f"it crops camera {name} to {crop}, and the robot file to {robot_crop}")
        limits = dict(zip(robot.joint_names, robot.position_limits, strict=True))
        for name, (low, high) in zip(self.joint_names, self.action_range, strict=True):
            if name in limits and np.abs(np.array([low, high]) - limits[name].mean()).max() > np.ptp(limits[name]):
                errors.append(f"its targets for {name}, {low:.4g} to {high:.4g}, are far outside the joint's range")
                break
        return errors


def find_metadata(directory: Path) -> PolicyMetadata | None:
    """Read policy.json, or else ask every installed family whether it recognizes `directory`."""
    path = directory / METADATA_FILE
    if not path.is_file():
        families = map(Registry.FAMILIES.load_extension, Registry.FAMILIES.list_names())
        return next(filter(None, (family().read_metadata(directory) for family in families)), None)
    content = parse_json(path.read_bytes(), path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UnderstudyError(f"{directory} has format {version}, from a newer Understudy than this. Upgrade")
    return validate_document(PolicyMetadata, content, path)


def read_metadata(directory: Path) -> PolicyMetadata:
    """As `find_metadata`, but raises `UnderstudyError` if `directory` holds no policy."""
    if not (metadata := find_metadata(directory)):
        raise UnderstudyError(f"no policy at {directory.absolute()}. `understudy train` makes one")
    return metadata
