"""The robot file's sections for timeouts and nodes. A node's section also declares its ROS parameters."""

from typing import Annotated, Literal

from pydantic import Field

from policy_core.files.documents import StrictModel

Float = Annotated[float, Field(strict=True)]
PositiveFloat = Annotated[float, Field(strict=True, gt=0)]


class TimeoutConfig(StrictModel):
    """In seconds."""

    joint_state: Annotated[PositiveFloat, Field(le=10)] = 0.25
    camera: Annotated[PositiveFloat, Field(le=10)] = 0.5
    chunk: Annotated[PositiveFloat, Field(le=10)] = 0.5


class SmootherConfig(StrictModel):
    rate: Float = Field(default=100.0, ge=20, le=1000, description="Commands per second")
    speed: Float = Field(default=1.0, ge=0.05, le=1, description="Scales the policy's speed and the velocity limits")
    smoothing: Float = Field(default=0.03, ge=0.01, le=0.3, description="Seconds. Longer is smoother and less exact")
    ensemble: bool = Field(default=True, description="Average overlapping chunks, rather than follow the newest")
    ensemble_decay: Float = Field(
        default=0.1, ge=-1, le=10, description="A chunk's weight is exp(-this * age in steps)"
    )


class PolicyConfig(StrictModel):
    directory: str = Field(default="", alias="folder", description="The policy, relative to the working directory")
    goal: str = Field(default="", description="The goal image, for a policy that needs one")
    task: str = Field(default="", max_length=4096, description="The instruction, for a policy that takes language")
    max_rate: PositiveFloat = Field(default=10.0, le=1000, description="Maximum inferences per second")
    precision: Literal["auto", "fp32"] = Field(default="auto", description="auto: the fastest that passes its check")
    max_unfamiliarity: PositiveFloat = Field(default=1.0, description="Above this for 0.2 s, the robot is stopped")
    disarm_when_done: bool = Field(default=False, strict=True, description="Disarm when the policy has done its task")


class MonitorConfig(StrictModel):
    urdf: str = Field(default="", description="Relative to the robot file. By default, the topic robot_description")
    tool: str = Field(default="", description="The link whose path is drawn. By default, the first group's last")
