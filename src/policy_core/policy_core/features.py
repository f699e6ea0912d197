"""What a robot, a dataset or a policy provides or requires, and whether two of them are compatible."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from policy_core.errors import UnderstudyError
from policy_core.files.documents import StrictModel


class FeatureSpec(StrictModel):
    """One input array. Policy directories store these keys."""

    key: str
    """LeRobot's feature name, such as `observation.wrist_force`."""
    dtype: str = "float32"
    shape: tuple[int, ...]
    """Of one frame. -1 marks an axis whose size the messages decide."""
    names: tuple[str, ...]
    """Of a vector's elements, or of an image's axes."""

    @classmethod
    def from_names(cls, key: str, names: Sequence[str]) -> "FeatureSpec":
        """A float32 vector with one element for each of `names`."""
        return cls(key=key, shape=(len(names),), names=tuple(names))


@dataclass(frozen=True)
class DataSchema:
    label: str
    """The subject in messages, such as "the policy" or a robot's name."""
    joint_names: Sequence[str]
    camera_names: Sequence[str]
    fps: float
    features: Sequence[FeatureSpec] = ()
    robot_name: str | None = None
    """Compared only if both schemas have one."""
    camera_aliases: Mapping[str, str] = field(default_factory=dict)
    """The camera name for each alias."""

    def find_camera(self, name: str) -> str | None:
        """The camera that has `name` as its name, or else as its alias."""
        camera_name = name if name in self.camera_names else self.camera_aliases.get(name)
        return camera_name if camera_name in self.camera_names else None


def find_mismatches(consumer: DataSchema, provider: DataSchema) -> list[str]:
    """One message for each reason why `provider` cannot feed `consumer`.

    Joints must match by name, in any order. `provider` may have cameras and features that `consumer` does not use.
    """
    errors = []
    if consumer.robot_name and provider.robot_name and consumer.robot_name != provider.robot_name:
        errors.append(
            f"{consumer.label} is for robot {consumer.robot_name} and {provider.label} for {provider.robot_name}"
        )
    if unknown_joints := [name for name in consumer.joint_names if name not in provider.joint_names]:
        errors.append(f"{provider.label} has no joint {', '.join(unknown_joints)}")
    if missing_joints := [name for name in provider.joint_names if name not in consumer.joint_names]:
        errors.append(f"{consumer.label} lacks {provider.label}'s joint {', '.join(missing_joints)}")
    if missing_cameras := [name for name in consumer.camera_names if not provider.find_camera(name)]:
        errors.append(f"{provider.label} has no camera with the name or alias {', '.join(missing_cameras)}")
    errors += [
        f"{provider.label} has no sensor that gives {feature.key} ({', '.join(feature.names)})"
        for feature in consumer.features
        if feature not in provider.features
    ]
    if consumer.fps != provider.fps:
        errors.append(f"{consumer.label} runs at {consumer.fps:g} fps and {provider.label} at {provider.fps:g}")
    return errors


def require_compatible(consumer: DataSchema, provider: DataSchema, *, is_exact: bool = False) -> None:
    """Raise `UnderstudyError` on any mismatch. With `is_exact`, `provider` may have no extra cameras or features."""
    errors = find_mismatches(consumer, provider)
    if is_exact and not errors:
        errors = find_mismatches(provider, consumer)
    if errors:
        raise UnderstudyError(f"{consumer.label} and {provider.label} differ: {'; '.join(errors)}")
