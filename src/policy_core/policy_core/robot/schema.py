"""The schema of a robot file, in radians, meters and seconds. docs/robot-file.md has every key.

Datasets store these keys. A field that is renamed keeps its key as an alias.
"""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self, cast

import numpy as np
from pydantic import Field, JsonValue, field_validator, model_validator

from policy_core.commands.interface import CommandInterface, GoalInterface
from policy_core.errors import prefix_errors
from policy_core.features import DataSchema
from policy_core.files.documents import StrictModel
from policy_core.registry import Registry
from policy_core.robot.settings import Float, MonitorConfig, PolicyConfig, PositiveFloat, SmootherConfig, TimeoutConfig
from policy_core.sensors.interface import Sensor, create_sensor

PixelCount = Annotated[int, Field(gt=0)]
PixelOffset = Annotated[int, Field(ge=0)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z](_?[A-Za-z0-9])*$")]
Topic = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]
Crop = tuple[PixelOffset, PixelOffset, PixelCount, PixelCount]
"""x, y, width and height."""

SIM_NAMESPACE = "/sim"
REPLAY_NAMESPACE = "/replay"
REPLAY_CLOCK = f"{REPLAY_NAMESPACE}/clock"
_DEFAULT_TOLERANCES = {"max_jump": 0.3, "max_tracking_error": 0.15}


def get_driver_topic(topic: str, namespace: str) -> str:
    """Move a driver's `topic`, even an absolute one, under `namespace`. An empty `namespace` is the real robot."""
    return f"{namespace}/{topic.lstrip('/')}" if namespace else topic


class JointConfig(StrictModel):
    position: tuple[Float, Float]
    velocity: PositiveFloat
    acceleration: PositiveFloat
    jerk: PositiveFloat
    home: Float | None = None
    sim_home: Float | None = None
    """Replaces `home` in simulation. It never moves a real robot."""
    gripper: bool = False
    """The target may step over the whole range, and the joint may stall short of it."""
    continuous: bool = False
    """The driver reports the angle modulo one turn. `position` then limits the unwrapped angle."""

    @field_validator("position")
    @classmethod
    def _check_position_order(cls, position: tuple[float, float]) -> tuple[float, float]:
        if position[0] >= position[1]:
            raise ValueError(f"expected [lower, upper] with lower below upper, got {list(position)}")
        return position

    @model_validator(mode="after")
    def _check_home_range(self) -> Self:
        for key, home in ("home", self.home), ("sim_home", self.sim_home):
            if home is not None and not self.position[0] <= home <= self.position[1]:
                raise ValueError(f"{key}, {home:g}, is outside position")
        return self


class DriverTopicConfig(StrictModel):
    topic: Topic
    unit: Literal["rad", "deg"] = "rad"
    scale: PositiveFloat = 1.0
    """The driver's position, in radians, at which the robot file's position is 1."""

    @property
    def factor(self) -> float:
        """Converts the driver's values to the robot file's units."""
        return (math.pi / 180 if self.unit == "deg" else 1.0) / self.scale


class CommandConfig(DriverTopicConfig):
    type: str = "joint_trajectory"
    """An entry point of `understudy.commands`."""
    after_stop: Literal["silent", "hold"] = "silent"
    delay: Annotated[Float, Field(ge=0, le=0.5)] = 0.0
    max_effort: Annotated[Float, Field(ge=0)] = 0.0

    @property
    def interface(self) -> CommandInterface:
        return _create_command_interface(self.type)

    @property
    def goal_interface(self) -> GoalInterface:
        """`interface`, if `is_action`."""
        return cast(GoalInterface, self.interface)

    @property
    def is_action(self) -> bool:
        """False too if `type` is not installed, as in a dataset that was converted elsewhere."""
        return Registry.COMMANDS.has_extension(self.type) and self.interface.mode == "goal"

    @property
    def is_trajectory(self) -> bool:
        return self.interface.mode == "trajectory"

    @property
    def recorded_topic(self) -> str:
        """A bag cannot contain an action's goals, so their sender also publishes them on this topic."""
        return f"{self.topic}/goals" if self.is_action else self.topic

    @property
    def message_type(self) -> str:
        """The type of `recorded_topic`."""
        return self.interface.message_type


@functools.cache
def _create_command_interface(command_type: str) -> CommandInterface:
    return Registry.COMMANDS.load_extension(command_type)()


class DriverConfig(StrictModel):
    state: DriverTopicConfig
    command: CommandConfig


class JointGroupConfig(DriverConfig):
    """The joints of one driver."""

    alternatives: list[DriverConfig] = Field(default_factory=list, max_length=8)
    """Other drivers for the same joints. The one whose topics are present is used."""
    max_jump: PositiveFloat | None = None
    max_tracking_error: PositiveFloat | None = None
    joints: dict[str, JointConfig] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_command_types(self) -> Self:
        for command in (driver.command for driver in self.drivers):
            if command.is_action and len(self.joints) > 1:
                raise ValueError(f"a {command.type} drives one joint, and the group has {len(self.joints)}")
            if command.max_effort and Registry.COMMANDS.has_extension(command.type) and not command.is_action:
                raise ValueError("only a gripper_action or parallel_gripper_action takes command.max_effort")
        return self

    @property
    def drivers(self) -> list[DriverConfig]:
        """The group's primary driver, then its alternatives."""
        return [DriverConfig(state=self.state, command=self.command), *self.alternatives]

    @property
    def gripper_mask(self) -> np.ndarray:
        """(joints,) True for a joint that is marked `gripper`, or is driven by an action."""
        return np.array([joint.gripper for joint in self.joints.values()]) | self.command.is_action

    def get_tolerances(self, key: Literal["max_jump", "max_tracking_error"]) -> np.ndarray:
        """(joints,) the value of `key` for every joint; infinity where it does not apply."""
        default = math.inf if self.command.is_action else _DEFAULT_TOLERANCES[key]
        return np.where([joint.gripper for joint in self.joints.values()], math.inf, getattr(self, key) or default)

    def get_limits(self, quantity: Literal["position", "velocity", "acceleration", "jerk"]) -> np.ndarray:
        """(joints,), or (joints, 2) for position."""
        return np.array([getattr(joint, quantity) for joint in self.joints.values()])

    def select_joint_values(self, names: Sequence[str], values: Sequence[float]) -> np.ndarray:
        """(joints,) a message's `values` in this group's order. NaN marks a missing or infinite value."""
        values_by_name = dict(zip(names, values, strict=True)) if len(names) == len(values) else {}
        selected = np.array([values_by_name.get(name, math.nan) for name in self.joints], dtype=float)
        selected[np.isinf(selected)] = math.nan
        return selected


class CameraConfig(StrictModel):
    topic: Topic
    depth: Topic | None = None
    alias: str | None = None
    crop: Crop | None = None
    device: str | None = None


class SensorConfig(StrictModel):
    type: str
    """An entry point of `understudy.sensors`."""
    topic: Topic
    timeout: Annotated[PositiveFloat, Field(le=10)] = 0.25
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the sensor's constructor."""
    max_force: PositiveFloat | None = None
    max_torque: PositiveFloat | None = None

    @property
    def has_limit(self) -> bool:
        return bool(self.max_force or self.max_torque)

    @model_validator(mode="after")
    def _check_limit_type(self) -> Self:
        if self.has_limit and self.type != "wrench":
            raise ValueError(f"max_force and max_torque need type wrench, not {self.type}")
        return self


class SourceConfig(StrictModel):
    type: str
    """An entry point of `understudy.sources`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the source's constructor."""


class OperatorCommandConfig(DriverTopicConfig):
    type: Literal["joint_state", "joint_trajectory"] = "joint_state"

    @property
    def interface(self) -> CommandInterface:
        return _create_command_interface(self.type)

    @property
    def is_stream(self) -> bool:
        """Whether silence is a failure. A publisher of trajectories may be silent while nothing is to move."""
        return self.type == "joint_state"


class OperatorButtonConfig(StrictModel):
    topic: Topic
    index: Annotated[int, Field(ge=0, strict=True)] | None = None
    """Into the `buttons` of a `Joy`. Without it, the topic is a `Bool`."""


class OperatorConfig(StrictModel):
    commands: list[OperatorCommandConfig] = Field(min_length=1, max_length=8)
    button: OperatorButtonConfig | None = None
    timeout: Annotated[PositiveFloat, Field(le=10)] = 0.25
    on_policy_stop: Literal["fault", "wait"] = "fault"
    """With `wait`, a policy that cannot continue leaves the robot armed and at rest, for the operator."""


class RobotConfig(StrictModel):
    name: Name
    draft: bool = False
    """Set by `--suggest-robot`. Until the user removes it, the file cannot move a real robot."""
    fps: Annotated[int, Field(gt=0, le=240)]
    groups: dict[Name, JointGroupConfig] = Field(min_length=1)
    cameras: dict[Name, CameraConfig] = Field(min_length=1)
    sensors: dict[Name, SensorConfig] = Field(default_factory=dict)
    operator: OperatorConfig | None = None
    sources: dict[Name, SourceConfig] = Field(default_factory=dict)
    """Other command sources that may take control from the policy."""
    timeouts: TimeoutConfig = TimeoutConfig()
    smoother: SmootherConfig = SmootherConfig()
    policy: PolicyConfig = PolicyConfig()
    policies: dict[Name, str] = Field(default_factory=dict)
    """The directory of every policy that a program can run by name."""
    monitor: MonitorConfig = MonitorConfig()

    @field_validator("fps", mode="before")
    @classmethod
    def _reject_boolean(cls, fps: object) -> object:
        if isinstance(fps, bool):
            raise ValueError("expected an integer number of frames per second")
        return fps

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        if duplicate_joints := [name for name, count in Counter(self.joint_names).items() if count > 1]:
            raise ValueError(f"joints {', '.join(duplicate_joints)} are in more than one group")
        drivers = [(name, driver) for name, group in self.groups.items() for driver in group.drivers]
        state_topics = {driver.state.topic.lstrip("/") for _, driver in drivers}
        for name, driver in drivers:
            if driver.command.topic.lstrip("/") in state_topics:
                raise ValueError(f"group {name} would send commands on {driver.command.topic}, a state topic")
        driver_topics = state_topics | {driver.command.topic.lstrip("/") for _, driver in drivers}
        for command in self.operator.commands if self.operator else []:
            if command.topic.lstrip("/") in driver_topics:
                raise ValueError(f"operator.commands has {command.topic}, a driver's topic. Publish them on another")
        return self

    @functools.cached_property
    def joint_names(self) -> list[str]:
        """The order of every state and action vector."""
        return [name for group in self.groups.values() for name in group.joints]

    @functools.cached_property
    def columns(self) -> dict[str, slice]:
        """By group, its slice of a state or action vector."""
        ends = np.cumsum([len(group.joints) for group in self.groups.values()]).tolist()
        return dict(zip(self.groups, map(slice, [0, *ends], ends), strict=False))

    @property
    def position_limits(self) -> np.ndarray:
        """(joints, 2)"""
        return np.concatenate([group.get_limits("position") for group in self.groups.values()])

    @property
    def scales(self) -> np.ndarray:
        """(joints,) converts the robot file's positions to a URDF's."""
        return np.array([group.state.scale for group in self.groups.values() for _ in group.joints])

    @property
    def camera_aliases(self) -> dict[str, str]:
        """The camera name for every alias."""
        return {camera.alias: name for name, camera in self.cameras.items() if camera.alias}

    def get_home_positions(self, is_simulated: bool) -> list[float | None]:
        """By joint. None for one without a home."""
        joints = [joint for group in self.groups.values() for joint in group.joints.values()]
        return [joint.sim_home if is_simulated and joint.sim_home is not None else joint.home for joint in joints]

    def select_drivers(self, drivers: Mapping[str, DriverConfig]) -> Self:
        """A copy in which every group named in `drivers` is bound to that driver alone."""
        groups = dict(self.groups)
        for name, driver in drivers.items():
            update = {"state": driver.state, "command": driver.command, "alternatives": []}
            groups[name] = groups[name].model_copy(update=update)
        return self.model_copy(update={"groups": groups})

    def create_sensors(self) -> dict[str, Sensor]:
        """One `Sensor` for every entry of `sensors`. Their types must be installed."""
        sensors = {}
        for name, config in self.sensors.items():
            with prefix_errors(f"sensors.{name}"):
                sensors[name] = create_sensor(config.type, name, **config.options)
        return sensors

    def get_schema(self) -> DataSchema:
        """What the robot provides. Its name is not compared, so that a renamed robot file keeps its policies."""
        features = [sensor.get_feature_spec() for sensor in self.create_sensors().values()]
        cameras = list(self.cameras)
        return DataSchema(self.name, self.joint_names, cameras, self.fps, features, camera_aliases=self.camera_aliases)

    def find_camera(self, name: str) -> str | None:
        """The camera that a dataset or a policy refers to as `name`."""
        return name if name in self.cameras else self.camera_aliases.get(name)
