"""The robot's measured joint positions, assembled by joint name from its state topics."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from policy_core.chunk import interpolate_rows
from policy_core.robot.angles import compute_centering_shift, get_periods, shift_to_nearest_turn
from policy_core.robot.schema import RobotConfig, get_driver_topic
from policy_core.sensors.watchdog import StreamWatchdog
from policy_core.stamps import SECOND, to_nanoseconds
from policy_core.status import Condition, StatusCode

_HISTORY_SECONDS = 0.2
"""The longest state history that a policy reads."""
_MAX_UPDATE_PERIOD = to_nanoseconds(0.5)
"""Positions that were constant for longer than this were at rest, not waiting for a slow driver's next report."""


@dataclass
class _JointStream:
    """Joints that arrive in one message. A topic may carry several such sets, with independent stamps."""

    columns: np.ndarray
    watchdog: StreamWatchdog
    history: deque[tuple[int, np.ndarray]] = field(default_factory=deque)
    update_periods: deque[int] = field(default_factory=lambda: deque(maxlen=4))
    """The latest intervals between changes of the positions."""
    change_stamp: int = 0

    def add_sample(self, stamp: int, positions: np.ndarray) -> None:
        while self.history and not 0 < stamp - self.history[0][0] <= SECOND:
            self.history.popleft()
        if self.history and (positions != self.history[-1][1]).any():
            if 0 < stamp - self.change_stamp <= _MAX_UPDATE_PERIOD:
                self.update_periods.append(stamp - self.change_stamp)
            self.change_stamp = stamp
        self.history.append((stamp, positions))

    def estimate_hidden_age(self) -> int:
        """How much older than its stamp the newest sample may be. A relay restamps a report until the next arrives."""
        message_period = (self.history[-1][0] - self.history[0][0]) // max(len(self.history) - 1, 1)
        return min(max([2 * message_period, *self.update_periods]) + message_period, _MAX_UPDATE_PERIOD)

    def sample_at(self, stamps: np.ndarray) -> np.ndarray:
        """(len(stamps), len(columns)) linearly interpolated positions."""
        min_stamp = int(stamps.min())
        samples = []
        for sample in reversed(self.history):
            samples.append(sample)
            if sample[0] <= min_stamp:
                break
        sample_stamps, positions = zip(*reversed(samples), strict=True)
        return interpolate_rows(stamps - min_stamp, np.array(sample_stamps) - min_stamp, np.array(positions))


class JointTracker:
    """Positions are in the robot file's units and joint order. Stamps, and every `now`, are in nanoseconds."""

    def __init__(self, robot: RobotConfig, namespace: str = "") -> None:
        self._namespace = namespace
        drivers = [driver for group in robot.groups.values() for driver in group.drivers]
        self.all_topics = {get_driver_topic(driver.state.topic, namespace) for driver in drivers}
        """The state topics, including those of alternative drivers."""
        self.set_robot(robot)

    def set_robot(self, robot: RobotConfig) -> None:
        """Read every group from its primary driver in `robot`, and discard the samples received so far."""
        self._robot = robot
        self.topics = {
            name: get_driver_topic(group.state.topic, self._namespace) for name, group in robot.groups.items()
        }
        self._streams: dict[str, dict[bytes, _JointStream]] = {name: {} for name in robot.groups}
        self._periods = get_periods(*robot.groups.values())
        self._unwrapped = robot.position_limits.mean(axis=1)
        self.turn_offsets = np.zeros(len(robot.joint_names))
        """(joints,) the whole turns that are added to a continuous joint's reported position."""

    def center_turns(self) -> None:
        """Count every continuous joint from the turn nearest to the middle of its position limits."""
        if self._periods.any() and (shift := compute_centering_shift(self._robot, self._unwrapped)).any():
            self._unwrapped += shift
            self.turn_offsets += shift
            for stream in self._list_streams():
                for _, positions in stream.history:
                    positions += shift[stream.columns]

    def _unwrap_positions(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        if not self._periods.any():
            return positions
        unwrapped = shift_to_nearest_turn(positions, self._unwrapped[columns], self._periods[columns])
        self._unwrapped[columns] = unwrapped
        self.turn_offsets[columns] = unwrapped - positions
        return unwrapped

    def update_state(self, topic: str, names: Sequence[str], values: Sequence[float], stamp: int, now: int) -> None:
        """Add a JointState's `names` and position `values`. A `stamp` of 0 is replaced by the arrival time, `now`."""
        stamp = stamp or now
        for name, group in self._robot.groups.items():
            if self.topics[name] != topic:
                continue
            positions = group.select_joint_values(names, values) * group.state.factor
            is_present = ~np.isnan(positions)
            key = is_present.tobytes()
            if key not in self._streams[name]:
                columns = np.flatnonzero(is_present) + self._robot.columns[name].start
                self._streams[name][key] = _JointStream(
                    columns, StreamWatchdog(topic, self._robot.timeouts.joint_state)
                )
            stream = self._streams[name][key]
            if stream.watchdog.accept_message(stamp, now):
                stream.add_sample(stamp, self._unwrap_positions(stream.columns, positions[is_present]))

    def _list_streams(self) -> list[_JointStream]:
        return [stream for group_streams in self._streams.values() for stream in group_streams.values()]

    def _list_fresh_streams(self, now: int) -> list[_JointStream]:
        """Oldest first, so that the newest value of a joint is written last."""
        streams = [stream for stream in self._list_streams() if stream.watchdog.is_fresh(now)]
        return sorted(streams, key=lambda stream: stream.history[-1][0])

    def get_stamps(self, now: int) -> np.ndarray:
        """(joints,) the stamp of the newest fresh value; 0 for a joint without one."""
        stamps = np.zeros(len(self._robot.joint_names), np.int64)
        for stream in self._list_fresh_streams(now):
            stamps[stream.columns] = stream.history[-1][0]
        return stamps

    def estimate_ages(self, now: int) -> np.ndarray:
        """(joints,) an upper bound on the nanoseconds since the newest position was measured."""
        ages = np.zeros(len(self._robot.joint_names), np.int64)
        for stream in self._list_fresh_streams(now):
            ages[stream.columns] = max(now - stream.history[-1][0], 0) + stream.estimate_hidden_age()
        return ages

    def count_jumps(self, now: int, min_jump: float) -> np.ndarray:
        """(joints,) how often in the last second a position changed by `min_jump` more than its velocity allows."""
        counts = np.zeros(len(self._robot.joint_names), int)
        velocities = np.concatenate([group.get_limits("velocity") for group in self._robot.groups.values()])
        for stream in self._list_fresh_streams(now):
            stamps, positions = map(np.array, zip(*stream.history, strict=True))
            seconds = (np.diff(stamps) + stream.estimate_hidden_age()) / SECOND
            limits = min_jump + np.outer(seconds, velocities[stream.columns])
            counts[stream.columns] += (np.abs(np.diff(positions, axis=0)) > limits).sum(axis=0)
        return counts

    def get_positions(self, now: int) -> np.ndarray:
        """(joints,) the newest positions. NaN for a joint that is stale."""
        positions = np.full(len(self._robot.joint_names), np.nan)
        for stream in self._list_fresh_streams(now):
            positions[stream.columns] = stream.history[-1][1]
        return positions

    def get_state_history(self, now: int, stamp: int) -> np.ndarray:
        """(frames, joints) row i has the positions i frames before `stamp`."""
        fps = self._robot.fps
        stamps = stamp - np.arange(int(_HISTORY_SECONDS * fps) + 2) * SECOND // fps
        history = np.full((len(stamps), len(self._robot.joint_names)), np.nan)
        for stream in self._list_fresh_streams(now):
            history[:, stream.columns] = stream.sample_at(stamps)
        return history

    def get_conditions(self, now: int) -> list[Condition]:
        is_stale = self.get_stamps(now) == 0
        conditions: list[Condition] = []
        for name, columns in self._robot.columns.items():
            if not is_stale[columns].any():
                continue
            topic = self.topics[name]
            stream_conditions = [stream.watchdog.get_condition(now) for stream in self._streams[name].values()]
            if not stream_conditions:
                drivers = self._robot.groups[name].drivers
                topics = dict.fromkeys(get_driver_topic(driver.state.topic, self._namespace) for driver in drivers)
                conditions.append(Condition(StatusCode.STREAM_MISSING, topic, f"no message on {' or '.join(topics)}"))
            elif all(stream_conditions):
                # A stream of other joints that ended earlier must not hide why the current one is rejected.
                candidates = filter(None, reversed(stream_conditions))
                conditions.append(min(candidates, key=lambda condition: condition.code is StatusCode.STREAM_STALE))
            else:
                joints = np.array(self._robot.joint_names[columns])[is_stale[columns]].tolist()
                message = f"{topic} gives no position for {', '.join(joints)}"
                conditions += [Condition(StatusCode.JOINT_MISSING, joint, message) for joint in joints]
        return list(dict.fromkeys(conditions))
