"""The sources of a joint group's position targets."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND, to_nanoseconds


class ControllerOutput:
    """The position commands of a controller in another process, interpolated linearly in time."""

    def __init__(self, window: int) -> None:
        """`sample_at` averages over `window` nanoseconds."""
        self._window = window
        self._samples: deque[tuple[int, np.ndarray]] = deque(maxlen=64)

    @property
    def end_time(self) -> int:
        """The time of the newest sample; 0 without one."""
        return self._samples[-1][0] if self._samples else 0

    def add_sample(self, stamp: int, positions: np.ndarray) -> None:
        self._samples.append((stamp, positions))

    def clear(self) -> None:
        self._samples.clear()

    def sample_at(self, now: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean position and velocity over the window centered on `now`."""
        start = self._interpolate_positions(now - self._window // 2)
        end = self._interpolate_positions(now + self._window // 2)
        return (start + end) / 2, (end - start) * SECOND / self._window

    def _interpolate_positions(self, time: int) -> np.ndarray:
        next_stamp, next_positions = self._samples[-1]
        for stamp, positions in reversed(self._samples):
            if stamp <= time:
                return positions + (next_positions - positions) * (time - stamp) / max(next_stamp - stamp, 1)
            next_stamp = stamp
            next_positions = positions
        return next_positions


class TrajectoryController:
    """Models ros2_control's joint_trajectory_controller, and rejects the trajectories that it would."""

    def __init__(self, joint_names: Sequence[str], joint_positions: np.ndarray) -> None:
        self._joint_names = list(joint_names)
        self._start_stamp = 0
        self._times = np.zeros(1)
        self._positions = joint_positions[None]
        self._velocities = np.zeros_like(self._positions)

    def set_trajectory(self, setpoints: Setpoints, now: int) -> None:
        """A stamp of 0 starts the trajectory at `now`. Without velocities, it is interpolated linearly."""
        self._validate_trajectory(setpoints, now)
        columns = [list(setpoints.names).index(name) for name in self._joint_names]
        times = setpoints.times + ((setpoints.stamp or now) - now) / SECOND
        positions = setpoints.positions[:, columns]
        velocities = (
            np.full_like(positions, np.nan) if setpoints.velocities is None else setpoints.velocities[:, columns]
        )
        if times[0] > 0:
            current_positions, current_velocities = self.sample_at(now)
            times = np.append(0.0, times)
            positions = np.vstack([current_positions, positions])
            velocities = np.vstack([current_velocities, velocities])
        self._start_stamp = now
        self._times = times
        self._positions = positions
        self._velocities = velocities

    def _validate_trajectory(self, setpoints: Setpoints, now: int) -> None:
        times = setpoints.times
        if sorted(setpoints.names) != sorted(self._joint_names):
            raise UnderstudyError("its joints are not the controller's")
        if not len(times) or setpoints.positions.shape != (len(times), len(setpoints.names)):
            raise UnderstudyError("it is empty, or lacks positions")
        if not np.isfinite(setpoints.positions).all():
            raise UnderstudyError("it contains NaN or infinity")
        if (np.diff(times) <= 0).any():
            raise UnderstudyError("its times do not increase")
        if setpoints.velocities is not None and np.abs(setpoints.velocities[-1]).max() > np.finfo(np.float32).eps:
            raise UnderstudyError("its last point has a nonzero velocity")
        if setpoints.stamp and setpoints.stamp + to_nanoseconds(times[-1]) < now:
            raise UnderstudyError("it ends in the past")

    def sample_at(self, now: int) -> tuple[np.ndarray, np.ndarray]:
        """(joints,) positions and velocities, on the cubic Hermite spline between the two nearest points."""
        time = max((now - self._start_stamp) / SECOND, self._times[0])
        end_index = int(np.searchsorted(self._times, time, side="right"))
        if end_index == len(self._times):
            return self._positions[-1], np.zeros(len(self._joint_names))
        duration = self._times[end_index] - self._times[end_index - 1]
        fraction = (time - self._times[end_index - 1]) / duration
        remainder = 1 - fraction
        origin = self._positions[end_index - 1]
        slope = (self._positions[end_index] - origin) / duration
        start_excess, end_excess = np.nan_to_num(self._velocities[end_index - 1 : end_index + 1] - slope)
        positions = origin + duration * fraction * (
            slope + remainder * (start_excess * remainder - end_excess * fraction)
        )
        velocities = slope + start_excess * remainder * (1 - 3 * fraction) + end_excess * fraction * (3 * fraction - 2)
        return positions, velocities
