"""The soak test's node: it arms the simulated robot, injects one fault per trial, and audits the motion."""

import functools
import signal
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import psutil
from control_msgs.msg import JointTrajectoryControllerState, SpeedScalingFactor
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import Bool
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from policy_core.chunk import Chunk
from policy_core.errors import UnderstudyError
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import SIM_NAMESPACE, get_driver_topic
from policy_core.stamps import SECOND, read_time
from policy_ros import qos
from policy_ros.messages import create_trajectory_message
from robot_sim.nodes.trials import TrialClient
from trajectory_smoother.offline.audit import compute_limit_fractions

ROBOT = load_robot("hyundai_left")
NODES = "camera_ingest", "knn_vinn", "trajectory_smoother", "simulator", "ros2_control_node"
MAX_LIMIT_FRACTION = 1.001
_CONTROLLER_PERIOD = 0.01
_COMMAND_TOPICS = {name: get_driver_topic(group.command.topic, SIM_NAMESPACE) for name, group in ROBOT.groups.items()}


def _get_sibling_topic(topic: str, name: str) -> str:
    return f"{topic.rpartition('/')[0]}/{name}"


class SoakTestClient(TrialClient):
    def __init__(self, launch_process: psutil.Process, seed: int) -> None:
        super().__init__()
        self._launch_process = launch_process
        self._rng = np.random.default_rng(seed)
        self.restarted_processes: list[psutil.Popen] = []
        self.fault_counts: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.limit_fractions: dict[str, float] = defaultdict(float)
        self.errors: list[str] = []
        """The injected faults that lacked their required effect, or made a controller exceed a limit."""
        self.command_count = 0
        self.measurements: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._commands: dict[str, list[list[float]]] = {name: [] for name in ROBOT.groups}
        self._outputs: dict[str, list[list[float]]] = {name: [] for name in ROBOT.groups}
        self._is_scaled = False
        self._home_client = self.create_client(Trigger, f"{SIM_NAMESPACE}/smoother/home")
        self._parameter_client = self.create_client(
            SetParameters, f"{SIM_NAMESPACE}/trajectory_smoother/set_parameters"
        )
        self._stop_publisher = self.create_publisher(Bool, f"{SIM_NAMESPACE}/smoother/stop", 1)
        self._start_time = self.get_clock().now().nanoseconds
        for name, topic in _COMMAND_TOPICS.items():
            self.create_subscription(JointTrajectory, topic, functools.partial(self._on_command, name), 100)
            on_state = functools.partial(self._on_controller_state, name)
            self.create_subscription(
                JointTrajectoryControllerState, _get_sibling_topic(topic, "controller_state"), on_state, 100
            )
        scaling_topic = _get_sibling_topic(_COMMAND_TOPICS["arm"], "speed_scaling_input")
        self._scaling_publisher = self.create_publisher(SpeedScalingFactor, scaling_topic, qos.LATCHED)
        on_chunk = functools.partial(self._measure_age, "camera to chunk, ms")
        self.create_subscription(JointTrajectory, f"{SIM_NAMESPACE}/policy/chunk", on_chunk, 10)

    def _measure_age(self, name: str, message: JointTrajectory) -> None:
        age = self.get_clock().now().nanoseconds - read_time(message.header.stamp)
        self.measurements[name].append((time.monotonic(), age / 1e6))

    def _on_command(self, group: str, message: JointTrajectory) -> None:
        if self._is_scaled and group == "arm":
            return  # its trajectories are on the controller's clock, so only the controller's output is audited
        self._measure_age("tick to driver, ms", message)
        stamp = (read_time(message.header.stamp) - self._start_time) / SECOND
        self._commands[group].append([stamp, *message.points[0].positions])

    def _on_controller_state(self, group: str, message: JointTrajectoryControllerState) -> None:
        self._outputs[group].append(
            [(read_time(message.header.stamp) - self._start_time) / SECOND, *message.output.positions]
        )

    def _find_process(self, name: str) -> psutil.Process:
        for process in [
            *self._launch_process.children(),
            *(child for child in self.restarted_processes if child.poll() is None),
        ]:
            if any(argument.endswith(f"/{name}") for argument in process.cmdline()[:2]):
                return process
        raise UnderstudyError(f"{name} has exited")

    def _suspend_process(self, name: str) -> None:
        process = self._find_process(name)
        process.suspend()
        try:
            self.wait_until(float(self._rng.choice([0.05, 0.15, 0.4, 1.5])))
        finally:
            process.resume()

    def _restart_process(self, name: str, signal_number: int) -> None:
        process = self._find_process(name)
        command = process.cmdline()
        environment = process.environ()
        process.send_signal(signal_number)
        self.wait_until(1)
        psutil.wait_procs([process], 10)
        self.restarted_processes.append(
            psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )

    def _add_policy(self) -> None:
        publisher = self.create_publisher(JointTrajectory, f"{SIM_NAMESPACE}/policy/chunk", 1)
        self.wait_until(0.3)
        positions = np.full((24, len(ROBOT.joint_names)), self._rng.choice([np.nan, 0.0, 3.0]))
        chunk = Chunk(self.get_clock().now().nanoseconds, np.arange(24) / ROBOT.fps, positions)
        publisher.publish(create_trajectory_message(ROBOT.joint_names, chunk))
        self._require_stop("a second policy")
        self.destroy_publisher(publisher)

    def _add_command_publisher(self) -> None:
        publisher = self.create_publisher(JointTrajectory, _COMMAND_TOPICS["arm"], 1)
        self._require_stop("a second command publisher")
        self.destroy_publisher(publisher)

    def _require_stop(self, event: str) -> None:
        if not self.wait_until(1, lambda: not self.is_armed):
            self.errors.append(f"the smoother was still armed 1 s after {event}")

    def _scale_speed(self) -> None:
        self._is_scaled = True
        for factor in self._rng.uniform(0.1, 0.9), 0.0, 1.0:
            self._scaling_publisher.publish(SpeedScalingFactor(factor=factor))
            self.wait_until(0.7)
            if factor == 0 and np.ptp(np.array(self._outputs["arm"][-30:])[:, 1:], axis=0).max() > 1e-9:
                self.errors.append("the arm moved at a speed scaling factor of 0")

    def _press_stop(self) -> None:
        for is_set in True, False:
            self._stop_publisher.publish(Bool(data=is_set))
            self.wait_until(0.3)

    def _change_speed(self) -> None:
        for speed in self._rng.uniform(0.05, 0.6), 1.0:
            self.call_service(
                self._parameter_client,
                SetParameters.Request(parameters=[Parameter("speed", value=speed).to_parameter_msg()]),
            )
            self.wait_until(0.7)

    def _audit_motion(self, event: str) -> None:
        """Call at rest, after the fault or motion named `event`."""
        for name, rows in self._commands.items():
            if rows:
                table = np.array(rows)
                for quantity, fraction in compute_limit_fractions(
                    ROBOT.groups[name], table[:, 0], table[:, 1:]
                ).items():
                    self.limit_fractions[quantity] = max(self.limit_fractions[quantity], fraction)
            self.command_count += len(rows)
            rows.clear()
        for name, rows in self._outputs.items():
            differences = np.abs(np.diff(rows, axis=0))
            velocities = differences[:, 1:] / np.maximum(differences[:, :1], _CONTROLLER_PERIOD)
            fraction = float((velocities / ROBOT.groups[name].get_limits("velocity")).max())
            self.limit_fractions["controller_velocity"] = max(self.limit_fractions["controller_velocity"], fraction)
            if fraction > MAX_LIMIT_FRACTION:
                self.errors.append(f"the {name} controller reached {fraction:.4f} of a velocity limit during: {event}")
            del rows[:-1]
        self._is_scaled = False

    def run_round(self, may_kill: bool) -> None:
        """Run one trial, with one fault."""
        faults: dict[str, Callable[[], None]] = {
            f"freeze {name}": functools.partial(self._suspend_process, name) for name in NODES
        }
        faults |= {
            "second policy": self._add_policy,
            "second command publisher": self._add_command_publisher,
            "stop input": self._press_stop,
            "speed change": self._change_speed,
            "speed scaling": self._scale_speed,
        }
        if may_kill:
            faults |= {
                f"kill {name}": functools.partial(self._restart_process, name, signal.SIGKILL) for name in NODES[:2]
            }
            faults["hang up trajectory_smoother"] = functools.partial(self._restart_process, NODES[2], signal.SIGHUP)
        self.start_trial()
        for rows in self._outputs.values():
            rows.clear()  # the reset moved the robot
        self.wait_until(self._rng.uniform(0.3, 2.5))
        fault = str(self._rng.choice(list(faults)))
        faults[fault]()
        self.fault_counts[fault] += 1
        self.wait_until(0.8)
        stop_condition = self.stop_trial()
        self.outcomes[stop_condition.code if stop_condition else "carried on"] += 1
        self._audit_motion(fault)
        if self._rng.random() < 0.1 and self.call_service(self._home_client, Trigger.Request()).success:
            self.wait_until(2)
            self.stop_trial()
            self._audit_motion("homing")
        for name in NODES:
            self.measurements[f"{name}, MB"].append(
                (time.monotonic(), self._find_process(name).memory_full_info().uss / 1e6)
            )
