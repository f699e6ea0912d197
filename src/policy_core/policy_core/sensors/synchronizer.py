"""Assembles live camera frames, joint states and sensor readings into observations with one stamp."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from policy_core.chunk import Observation
from policy_core.robot.schema import RobotConfig, get_driver_topic
from policy_core.sensors.joint_tracker import JointTracker
from policy_core.sensors.sensor_tracker import SensorTracker
from policy_core.sensors.watchdog import StreamWatchdog, create_camera_watchdog
from policy_core.stamps import to_nanoseconds
from policy_core.status import Condition, StatusCode

_JOINT_STAMP_TOLERANCE = to_nanoseconds(0.001)
_MIN_VISIBLE_MOTION = 0.05
"""Radians. A working camera's image changes when a joint moves this far, if only by its noise."""


@dataclass
class _CameraBuffer:
    watchdog: StreamWatchdog
    frames: deque[tuple[int, np.ndarray]] = field(default_factory=lambda: deque(maxlen=32))
    last_change: tuple[int, np.ndarray] = (0, np.zeros(1))
    """The stamp at which the image last changed, and the joint positions then."""
    is_frozen: bool = False


class ObservationSynchronizer:
    def __init__(self, robot: RobotConfig, namespace: str = "") -> None:
        """`namespace` is the drivers'. All stamps, and every `now`, are in nanoseconds."""
        self.joints = JointTracker(robot, namespace)
        self._camera_timeout = to_nanoseconds(robot.timeouts.camera)
        self._camera_tolerance = to_nanoseconds(0.5 / robot.fps)
        self._cameras = {
            name: _CameraBuffer(create_camera_watchdog(robot, name, get_driver_topic(camera.topic, namespace)))
            for name, camera in robot.cameras.items()
        }
        self.sensors = SensorTracker(robot, namespace)
        self._period = to_nanoseconds(1 / robot.fps)
        self._is_preprocessed = True

    def add_image(self, name: str, stamp: int, image: np.ndarray, now: int) -> None:
        """`image` is camera `name`'s uint8 (height, width, 3) frame."""
        camera = self._cameras[name]
        if not camera.watchdog.accept_message(stamp, now):
            return
        if camera.frames and stamp < camera.frames[-1][0]:
            camera.frames.clear()
        positions = self.joints.get_positions(now)
        change_stamp, change_positions = camera.last_change
        if camera.frames and np.array_equal(image, camera.frames[-1][1]) and not np.isnan(change_positions).any():
            has_moved = bool((np.abs(positions - change_positions) > _MIN_VISIBLE_MOTION).any())
            camera.is_frozen |= has_moved and stamp - change_stamp > self._camera_timeout
        else:
            camera.last_change = stamp, positions
            camera.is_frozen = False
        camera.frames.append((stamp, image))

    def select_frame_type(self, is_preprocessed: bool) -> None:
        """Whether `add_image` gets preprocessed frames from now on, or whole ones. It discards the earlier frames."""
        self._is_preprocessed = is_preprocessed
        for camera in self._cameras.values():
            camera.frames.clear()
            camera.watchdog.stamp = None

    @property
    def lead_stamp(self) -> int:
        """The first camera's latest stamp. No observation can be newer."""
        return next(iter(self._cameras.values())).watchdog.stamp or 0

    def get_conditions(self, now: int) -> list[Condition]:
        conditions = self.joints.get_conditions(now)
        for name, camera in self._cameras.items():
            if condition := camera.watchdog.get_condition(now):
                conditions.append(condition)
            elif camera.is_frozen:
                message = f"{camera.watchdog.label} is frozen: the robot moves and the image does not change"
                conditions.append(Condition(StatusCode.CAMERA_FROZEN, name, message))
        return conditions + self.sensors.get_conditions(now)

    def get_latest_observation(self, now: int) -> Observation | None:
        """The observation at the first camera's latest frame that the joints and other cameras have reached.

        None while any stream has a condition, or if a camera started after that frame.
        """
        if self.get_conditions(now):
            return None
        cameras = list(self._cameras.values())
        # Other cameras give their nearest frame. Joints must be interpolated, or the estimated velocity is too low.
        max_stamp = min(
            int(self.joints.get_stamps(now).min()) + _JOINT_STAMP_TOLERANCE,
            *(camera.frames[-1][0] + self._camera_tolerance for camera in cameras),
        )
        stamp = max((stamp for stamp, _ in cameras[0].frames if stamp <= max_stamp), default=0)
        has_late_camera = any(camera.frames[0][0] > stamp + self._camera_tolerance for camera in cameras)
        if has_late_camera or now - stamp > self._camera_timeout:
            return None
        frames = {name: list(camera.frames) for name, camera in self._cameras.items()}

        def get_images(lag: int) -> dict[str, np.ndarray]:
            target_stamp = stamp - lag * self._period
            return {name: min(x, key=lambda frame: abs(frame[0] - target_stamp))[1] for name, x in frames.items()}

        history = self.joints.get_state_history(now, stamp)
        return Observation(
            get_images(0),
            history[0],
            stamp,
            self._is_preprocessed,
            state_history=history,
            features=self.sensors.sample_features(stamp),
            get_earlier_images=get_images,
        )
