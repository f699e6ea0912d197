"""The smoother node's period at 250 Hz with 26 joints, alone, beside a busy policy, and while nodes join and leave."""

import functools
import itertools
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import rclpy
from ament_index_python import get_package_prefix
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from benchmarks.measure import Row
from policy_core.chunk import Chunk
from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import SIM_NAMESPACE, get_driver_topic
from policy_core.stamps import SECOND
from policy_ros.messages import create_joint_state_message, create_trajectory_message
from policy_ros.transport import configure_udp_transport

ROBOT = load_robot("hyundai_left")
RATE = 250
SECONDS = 20
_JOINING_NODE_COUNT = 20
_JOINING_SCRIPT = """
import rclpy, sensor_msgs.msg
rclpy.init()
node = rclpy.create_node("echo")
node.create_subscription(sensor_msgs.msg.JointState, "/sim/smoother/commanded", id, rclpy.qos.qos_profile_sensor_data)
rclpy.spin_once(node, timeout_sec=0.3)
rclpy.shutdown()
"""
_DEFAULT_ENVIRONMENT = dict(os.environ)


def _run_inference_loop(running: Any) -> None:
    from policy_models.backends.eager import run_eagerly
    from policy_models.encoders.model import Encoder, load_backbone
    from policy_training.data.backbone import DINOV2

    encoder = Encoder(load_backbone(DINOV2), "cls")
    while True:
        run_eagerly(encoder, np.zeros((2, 224, 224, 3), np.uint8))
        running.set()


def _join_and_leave() -> None:
    """As `ros2 topic echo` does, with the default transports. A joining process is what can block a publisher."""
    for _ in range(_JOINING_NODE_COUNT):
        subprocess.run([sys.executable, "-c", _JOINING_SCRIPT], env=_DEFAULT_ENVIRONMENT, check=True)


class _DriverNode(Node):
    """Emulates the drivers, at 100 Hz, and the policy's chunks, at 10 Hz. Every joint oscillates."""

    def __init__(self) -> None:
        super().__init__("drivers", namespace=SIM_NAMESPACE)
        self.stamps: list[bytes] = []
        self._start_time: int | None = None
        topics = {name: get_driver_topic(group.state.topic, SIM_NAMESPACE) for name, group in ROBOT.groups.items()}
        self._states = {name: self.create_publisher(JointState, topic, 1) for name, topic in topics.items()}
        self._chunks = self.create_publisher(JointTrajectory, "policy/chunk", 1)
        self._arm_client = self.create_client(SetBool, "smoother/arm")
        for name, group in ROBOT.groups.items():
            topic = get_driver_topic(group.command.topic, SIM_NAMESPACE)
            self.create_subscription(JointTrajectory, topic, functools.partial(self._on_command, name), 100, raw=True)
        self.create_timer(0.01, self._send_states)
        self.create_timer(1 / ROBOT.policy.max_rate, self._send_chunk)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self)

    def _on_command(self, group: str, message: bytes) -> None:
        if group == "arm":
            self.stamps.append(message[4:12])

    def _compute_positions(self, now: int, offsets: np.ndarray) -> np.ndarray:
        seconds = np.zeros_like(offsets) if self._start_time is None else (now - self._start_time) / SECOND + offsets
        return ROBOT.position_limits.mean(axis=1) + 0.15 * (1 - np.cos(1.5 * seconds))[:, None]

    def _send_states(self) -> None:
        now = self.get_clock().now().nanoseconds
        positions = self._compute_positions(now, np.zeros(1))[0]
        for name, group in ROBOT.groups.items():
            self._states[name].publish(
                create_joint_state_message(list(group.joints), now, positions[ROBOT.columns[name]])
            )

    def _send_chunk(self) -> None:
        now = self.get_clock().now().nanoseconds
        times = np.arange(24) / ROBOT.fps
        self._chunks.publish(
            create_trajectory_message(ROBOT.joint_names, Chunk(now, times, self._compute_positions(now, times)))
        )

    def spin_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._executor.spin_once(0.05)

    def arm_smoother(self) -> None:
        for _ in range(100):
            future = self._arm_client.call_async(SetBool.Request(data=True))
            self.spin_for(0.2)
            if future.done() and future.result().success:
                self._start_time = self.get_clock().now().nanoseconds
                return
        raise UnderstudyError("The smoother could not be armed")

    def measure_periods(self, is_finished: Callable[[], bool] = lambda: True) -> np.ndarray:
        """In milliseconds, from the stamps of the arm's commands, for `SECONDS` and then until `is_finished`."""
        self.stamps.clear()
        self.spin_for(SECONDS)
        while not is_finished():
            self.spin_for(0.2)
        periods = np.diff(np.frombuffer(b"".join(self.stamps), "<u4").reshape(-1, 2) @ np.array([SECOND, 1])) / 1e6
        if periods.sum() < 950 * SECONDS:
            raise UnderstudyError("The smoother stopped during the benchmark")
        return periods


def measure_period() -> list[Row]:
    settings = f"robot:={ROBOT.name}", f"driver_namespace:={SIM_NAMESPACE}", f"rate:={RATE}"
    command = [f"{get_package_prefix('trajectory_smoother')}/lib/trajectory_smoother/trajectory_smoother", "--ros-args"]
    command += ["-r", f"__ns:={SIM_NAMESPACE}", *itertools.chain(*(("-p", setting) for setting in settings))]
    context = multiprocessing.get_context("spawn")
    policy = context.Process(target=_run_inference_loop, args=(running := context.Event(),), daemon=True)
    environment = _DEFAULT_ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}
    # The emulated drivers avoid shared memory, so that only a stall of the smoother itself is measured.
    with subprocess.Popen(command, env=environment) as smoother, configure_udp_transport():
        try:
            rclpy.init()
            drivers = _DriverNode()
            drivers.arm_smoother()
            idle_periods = drivers.measure_periods()
            with ThreadPoolExecutor() as executor:
                joining_periods = drivers.measure_periods((future := executor.submit(_join_and_leave)).done)
                future.result()
            policy.start()
            while policy.is_alive() and not running.is_set():
                drivers.spin_for(0.2)
            loaded_periods = drivers.measure_periods()
            if not policy.is_alive():
                raise UnderstudyError("The policy did not run")
            policy.kill()
        finally:
            smoother.terminate()
            rclpy.shutdown()
    log_info(f"With the policy: median {np.median(loaded_periods):.2f} ms, longest {loaded_periods.max():.1f} ms")
    cost, baseline_cost = (float(np.percentile(periods, 99)) for periods in (loaded_periods, idle_periods))
    return [
        Row("smoother period, 99th percentile", cost, baseline_cost, "ms", "without the policy"),
        Row("smoother period, longest while nodes join", float(joining_periods.max()), 3000 / RATE, "ms", "3 periods"),
    ]
