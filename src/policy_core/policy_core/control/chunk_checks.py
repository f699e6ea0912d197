"""The checks that a chunk must pass before it may move the robot. They raise `ConditionError` about `topic`."""

from collections.abc import Sequence

import numpy as np

from policy_core.chunk import Chunk
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.watchdog import CLOCK_TOLERANCE
from policy_core.stamps import SECOND
from policy_core.status import ConditionError, StatusCode

CHUNK_TOPIC = "policy/chunk"


def validate_chunk(robot: RobotConfig, names: Sequence[str], chunk: Chunk, now: int, topic: str = CHUNK_TOPIC) -> Chunk:
    """Return `chunk`, whose columns are `names`, in the robot's joint order."""
    if sorted(names) != sorted(robot.joint_names):
        mismatched_names = sorted(set(names) ^ set(robot.joint_names))
        reason = f"a chunk's joint names differ from the robot's: {', '.join(mismatched_names) or 'a name is repeated'}"
    elif not len(chunk.times) or chunk.positions.shape != (len(chunk.times), len(names)):
        reason = "a chunk is empty, or lacks a position for some joint or step"
    elif not np.isfinite(chunk.positions).all():
        reason = "a chunk contains NaN or infinity"
    elif not (np.diff(chunk.times) > 0).all():
        reason = "a chunk's times do not increase"
    elif chunk.stamp > now + CLOCK_TOLERANCE:
        reason = f"a chunk is stamped {(chunk.stamp - now) / SECOND:.2f} s in the future"
    else:
        order = [list(names).index(name) for name in robot.joint_names]
        return Chunk(chunk.stamp, chunk.times, chunk.positions[:, order])
    raise ConditionError(StatusCode.CHUNK_INVALID, topic, reason)


def check_chunk_path(
    robot: RobotConfig, chunk: Chunk, position_range: np.ndarray, now: int, topic: str = CHUNK_TOPIC
) -> None:
    """`position_range` is (2, joints): the minimum and maximum of the measured or the recently commanded positions."""
    if chunk.end < now:
        reason = f"a chunk arrived {(now - chunk.end) / SECOND:.2f} s after its last step"
        raise ConditionError(StatusCode.CHUNK_TIMEOUT, topic, reason)
    start = np.clip(chunk.sample_at(now), *position_range)
    if not chunk.positions.any(axis=1).all() and np.abs(start).max() > 0.01:
        raise ConditionError(StatusCode.CHUNK_INVALID, topic, "a chunk has a step that is all zeros")
    path = np.vstack([start, chunk.sample_at(now), chunk.positions[chunk.times > (now - chunk.stamp) / SECOND]])
    jumps = np.abs(np.diff(path, axis=0)).max(axis=0)
    limits = np.concatenate([group.get_tolerances("max_jump") for group in robot.groups.values()])
    if jumps[index := (jumps - limits).argmax()] > limits[index]:
        joint = robot.joint_names[index]
        reason = f"a chunk makes {joint} jump {jumps[index]:.3g}; max_jump is {limits[index]:g}"
        raise ConditionError(StatusCode.CHUNK_JUMP, joint, f"{reason} (a gripper's joint needs `gripper: true`)")
