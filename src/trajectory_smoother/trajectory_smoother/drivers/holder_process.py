"""Starts and feeds the process that holds an `after_stop: hold` group. It outlives the smoother, even a killed one."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np

from policy_core.commands.setpoints import Setpoints
from policy_core.robot.schema import RobotConfig, get_driver_topic
from policy_core.status import Condition, StatusCode
from policy_ros.drivers import HOLDER_NODE
from policy_ros.robot_node import RobotNode
from trajectory_smoother.drivers import holder_node


class HolderProcess:
    def __init__(self, node: RobotNode, robot: RobotConfig, name: str) -> None:
        """The process gets `robot` with the group `name` alone, and with absolute topics."""
        document = robot.model_dump(mode="json")
        group = document["groups"][name] | {"alternatives": []}
        for key in "state", "command":
            group[key]["topic"] = node.resolve_topic_name(get_driver_topic(group[key]["topic"], node.driver_namespace))
        self._node = node
        self._topic = group["command"]["topic"]
        self._config = holder_node.HolderConfig(
            robot=RobotConfig.model_validate(document | {"groups": {name: group}}),
            namespace=node.get_namespace(),
            use_sim_time=node.get_parameter("use_sim_time").value,
            is_real=not node.driver_namespace,
        )
        self._last_record = b""
        self._start_process()

    def poll_conditions(self, is_idle: bool) -> list[Condition]:
        if self._process.poll() is not None:
            os.close(self._pipe)
            self._start_process()
        name = f"{HOLDER_NODE}_{self._process.pid}"
        publishers = self._node.get_publishers_info_by_topic(self._topic) if is_idle else []
        if not is_idle or any(endpoint.node_name == name for endpoint in publishers):
            return []
        return [
            Condition(StatusCode.DRIVER_UNAVAILABLE, self._topic, f"the {HOLDER_NODE} of {self._topic} is starting")
        ]

    def record_command(self, setpoints: Setpoints) -> None:
        self._last_record = np.append(setpoints.times[-1], setpoints.positions[-1]).tobytes()
        self._write_record()

    def close(self) -> None:
        os.close(self._pipe)
        if self._last_record and self._config.is_real:
            self._node.get_logger().warning(
                f"Process {self._process.pid} keeps holding the positions on {self._topic} until the driver stops or "
                f"another node sends commands. To release the arm, support it, and run: kill {self._process.pid}"
            )

    def _start_process(self) -> None:
        read_end, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        # In a new session, no signal to the launch's process group or terminal reaches it.
        self._process = subprocess.Popen(
            [sys.executable, "-m", holder_node.__name__, self._config.model_dump_json()],
            stdin=read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(read_end)
        self._write_record()

    def _write_record(self) -> None:
        with suppress(BlockingIOError, BrokenPipeError):  # the smoother never waits; a dead process is restarted
            os.write(self._pipe, self._last_record)
