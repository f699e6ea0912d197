"""Status codes. Programs read the codes, and people read the messages. docs/symptoms.md lists every code."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto

from policy_core.errors import UnderstudyError


class StatusCode(StrEnum):
    """The values are public: codes are added, and never renamed or removed."""

    STREAM_MISSING = auto()
    STREAM_STALE = auto()
    STREAM_INVALID = auto()
    STAMP_INVALID = auto()
    CAMERA_FROZEN = auto()
    FRAMES_LOST = auto()
    JOINT_MISSING = auto()
    JOINT_OUT_OF_RANGE = auto()
    JOINT_DISCONTINUOUS = auto()

    POLICY_LOADING = auto()
    POLICY_LOAD_FAILED = auto()
    INFERENCE_FAILED = auto()
    GOAL_MISSING = auto()
    TASK_MISSING = auto()
    SCENE_UNFAMILIAR = auto()

    POLICY_NOT_READY = auto()
    CHUNK_PUBLISHER_COUNT = auto()
    CHUNK_INVALID = auto()
    CHUNK_JUMP = auto()
    CHUNK_TIMEOUT = auto()
    SOURCE_FAILED = auto()
    TRACKING_ERROR = auto()
    FORCE_LIMIT = auto()
    PLANNING_FAILED = auto()
    DRIVER_UNAVAILABLE = auto()
    DRIVER_MISMATCH = auto()
    COMMAND_CONFLICT = auto()
    COMMAND_LATE = auto()
    GOAL_REJECTED = auto()
    GOAL_FAILED = auto()
    CLOCK_REVERSED = auto()
    DEADLINE_MISSED = auto()
    STOP_REQUESTED = auto()
    BRAKING = auto()
    HOME_UNDEFINED = auto()
    ROBOT_FILE_DRAFT = auto()
    STATE_CONFLICT = auto()


@dataclass(frozen=True)
class Condition:
    """A reason why a node cannot operate."""

    code: StatusCode
    subject: str
    """The topic, joint, group or camera that it concerns; empty if there is none."""
    message: str


class ConditionError(UnderstudyError):
    def __init__(self, code: StatusCode, subject: str, message: str) -> None:
        super().__init__(message)
        self.condition = Condition(code, subject, message)


def format_conditions(conditions: Iterable[Condition]) -> str:
    """Join the distinct messages of `conditions`."""
    return "; ".join(dict.fromkeys(condition.message for condition in conditions))
