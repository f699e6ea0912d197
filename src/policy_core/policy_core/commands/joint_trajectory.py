"""`command.type: joint_trajectory`, for joint_trajectory_controller."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from policy_core.commands.interface import MessageFactory, encode_header
from policy_core.commands.setpoints import Setpoints
from policy_core.stamps import SECOND, read_time, to_nanoseconds


class JointTrajectoryInterface:
    message_type = "trajectory_msgs/msg/JointTrajectory"
    mode = "trajectory"
    is_positional = False

    def encode_message(self, setpoints: Setpoints, create_message: MessageFactory) -> Any:
        points = []
        for index, time in enumerate(map(to_nanoseconds, setpoints.times.tolist())):
            duration = create_message("builtin_interfaces/msg/Duration", sec=time // SECOND, nanosec=time % SECOND)
            fields = {"positions": setpoints.positions[index], "time_from_start": duration}
            if setpoints.velocities is not None:
                fields["velocities"] = setpoints.velocities[index]
            points.append(create_message("trajectory_msgs/msg/JointTrajectoryPoint", **fields))
        header = encode_header(setpoints.stamp, create_message)
        return create_message(self.message_type, header=header, joint_names=list(setpoints.names), points=points)

    def decode_message(self, message: Any, joint_names: Sequence[str] = ()) -> Setpoints:
        def stack_rows(rows: list[Sequence[float]]) -> np.ndarray | None:
            return np.array(rows) if rows and all(len(row) == len(message.joint_names) for row in rows) else None

        times = np.array([read_time(point.time_from_start) / SECOND for point in message.points])
        positions = stack_rows([point.positions for point in message.points])
        return Setpoints(
            message.joint_names,
            read_time(message.header.stamp),
            times,
            np.empty((len(times), 0)) if positions is None else positions,
            stack_rows([point.velocities for point in message.points]),
        )
