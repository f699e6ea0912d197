"""The replay's node. It replaces the operator and the drivers: it plays the bag, arms the smoother, and scores."""

import atexit
import functools
import shlex
import subprocess
import time
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.task import Future
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from policy_core.cli.console import print_result
from policy_core.control.chunk_checks import CHUNK_TOPIC
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import REPLAY_CLOCK, REPLAY_NAMESPACE, get_driver_topic
from policy_core.stamps import read_time
from policy_core.status import StatusCode
from policy_evaluation.replay.replay_log import ReplayLog
from policy_evaluation.replay.replayed_bag import BAG_CLOCK, ReplayedBag
from policy_evaluation.report.report import ReportWriter
from policy_models.metadata import read_metadata
from policy_ros import qos
from policy_ros.diagnostics import NodeStatus, find_status
from policy_ros.inference_report import INFERENCE_REPORT_TOPIC, InferenceReport
from policy_ros.messages import create_header, create_image_message, read_chunk
from policy_ros.names import ARM_SERVICE, COMMANDED_TOPIC, GOAL_IMAGE_TOPIC, SMOOTHER_STATE_TOPIC
from policy_ros.robot_node import RobotNode, run_node

_MIN_COVERAGE = 0.9
_IDLE_TIMEOUT = 2.0
"""Seconds without a chunk, after which manual playback has paused or ended."""


class ScorerNode(RobotNode):
    """Its names are absolute, so that no remapping of its namespace can make it arm a real robot."""

    def __init__(self) -> None:
        super().__init__("scorer", "scorer")
        declare = self.declare_read_only_parameter
        self._policy_directory = declare("folder", "", "The policy directory") or self.robot.policy.directory
        self._metadata = read_metadata(Path(self._policy_directory).expanduser())
        self._max_error = declare("max_error", float("inf"), "The maximum chunk_l1")
        self._is_manual_playback = declare("manual_playback", False, "The user plays the bag")
        report_path = declare("report", "", "The .html file")
        self._report_writer = ReportWriter(Path(report_path).expanduser() if report_path else None)
        self._bag = ReplayedBag(Path(declare("bag", "", "The recording")).expanduser(), self.robot)
        self._play_command = self._bag.get_play_command(declare("rate", 1.0, "The playback rate"))
        goal_path = declare("goal", "", "The goal image. By default, every episode's last frame")
        self._goal_images = self._bag.read_goal_images() if self._metadata.needs_goal and not goal_path else []
        self._log = ReplayLog(self.robot, self._bag)
        self._player: subprocess.Popen[bytes] | None = None
        self._arm_request: Future | None = None
        self._is_started = False
        self._is_armed = False
        self._policy_status = ""
        self._error = "Nothing was played"
        self._episode_index = -1
        self._previous_time = 0
        self._last_chunk_time = 0.0
        """By `time.monotonic`; 0 while there is nothing new to score."""
        self._create_endpoints()
        self.create_timer(0.02, self._on_tick, clock=self.steady_clock)

    def get_status(self) -> NodeStatus:
        if not self._is_started:
            return NodeStatus("waiting", "waiting for the policy to load")
        if self._is_manual_playback:
            command = shlex.join(self._play_command)
            return NodeStatus("running", f"ready. Ctrl-C ends the replay. Play the bag with:\n{command}")
        return NodeStatus("running", "playing")

    def poll_shutdown(self) -> bool:
        if self._last_chunk_time:
            self._score_replay()
        if self._error:
            raise UnderstudyError(self._error)
        return True

    def _create_endpoints(self) -> None:
        resolve_name = functools.partial(get_driver_topic, namespace=REPLAY_NAMESPACE)
        self._arm_client = self.create_client(SetBool, resolve_name(ARM_SERVICE))
        self._goal_publisher = self.create_publisher(Image, resolve_name(GOAL_IMAGE_TOPIC), qos.LATCHED)
        self.create_subscription(JointTrajectory, resolve_name(CHUNK_TOPIC), self._on_chunk, 1000)
        self.create_subscription(String, resolve_name(INFERENCE_REPORT_TOPIC), self._on_inference_report, 1000)
        self.create_subscription(JointState, resolve_name(COMMANDED_TOPIC), self._on_command, qos.BEST_EFFORT_QUEUED)
        self.create_subscription(String, resolve_name(SMOOTHER_STATE_TOPIC), self._on_smoother_state, qos.LATCHED)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)
        self._clock_publisher = self.create_publisher(Clock, REPLAY_CLOCK, 1)
        if self._bag.clock_offset:
            self.create_subscription(Clock, BAG_CLOCK, self._on_bag_clock, qos.BEST_EFFORT_LATEST)

    def _start_replay(self) -> None:
        self._is_started = True
        self._publish_clock(self._bag.start_stamp)  # otherwise the first frames are stamped in the future
        if not self._is_manual_playback:
            self._player = subprocess.Popen(self._play_command, stdin=subprocess.DEVNULL)
            atexit.register(self._player.terminate)
        self.publish_diagnostics()

    def _abort_replay(self, reason: str) -> None:
        self._error = reason
        self._last_chunk_time = 0.0
        self.is_done = True

    def _on_tick(self) -> None:
        if self._player and (exit_status := self._player.poll()) is not None:
            if exit_status:
                self._abort_replay(f"ros2 bag play failed, with status {exit_status}")
                return
            self._error = f"The policy made no chunk. Its status was: {self._policy_status}"  # until one is scored
            self.is_done = True
        is_idle = self._last_chunk_time and time.monotonic() - self._last_chunk_time > _IDLE_TIMEOUT
        if self._is_manual_playback and is_idle:
            self._score_replay()
        self._update_episode()

    def _update_episode(self) -> None:
        """Publish the current or next episode's goal, and keep the smoother armed only within an episode."""
        now = self.get_time()
        if has_rewound := now < self._previous_time:
            self._log.discard_commands(now)
        self._previous_time = now
        episode_index = int(np.searchsorted(self._bag.spans[:, 1], now)) % len(self._bag.spans)
        is_same_episode = episode_index == self._episode_index
        if self._goal_images and (has_rewound or not is_same_episode):
            self._goal_publisher.publish(create_image_message(self._goal_images[episode_index], create_header(now)))
        should_arm = is_same_episode and self._is_in_episode()
        self._episode_index = episode_index
        has_pending_request = self._arm_request and not self._arm_request.done()
        if should_arm != self._is_armed and not has_pending_request and self._arm_client.service_is_ready():
            self._arm_request = self._arm_client.call_async(SetBool.Request(data=should_arm))

    def _is_in_episode(self) -> bool:
        start, end = self._bag.spans[self._episode_index].tolist()
        return start <= self.get_time() <= end

    def _score_replay(self) -> None:
        self._last_chunk_time = 0.0
        if not (entry := self._log.create_report_entry(self._policy_directory, self._metadata)):
            return
        metrics = self._report_writer.write_report("replay", str(self._bag.path), [entry])
        print_result(metrics, as_json=False)
        self._report_writer = ReportWriter(self._report_writer.path, overwrite=True)
        self._error = ""
        if metrics["chunk_l1"] > self._max_error:
            self._error = f"chunk_l1 is {metrics['chunk_l1']:.5g}, above max_error, {self._max_error:g}"
        elif metrics["covered"] < _MIN_COVERAGE and not self._is_manual_playback:
            self._error = f"Chunks covered only {metrics['covered']:.0%} of the episodes. {self._policy_status}"

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if policy := find_status(message.status, REPLAY_NAMESPACE, "policy"):
            if policy.state == "error":
                self._abort_replay(policy.message)
                return
            if policy.conditions:
                self._policy_status = policy.message
            if not self._is_started and policy.state != "loading":
                self._start_replay()
        smoother = find_status(message.status, REPLAY_NAMESPACE, "smoother")
        fault = smoother.fault if smoother else None
        if fault and fault.code is not StatusCode.CLOCK_REVERSED and self._is_in_episode():
            self._log.add_stop(self._episode_index, fault)

    def _on_bag_clock(self, message: Clock) -> None:
        self._publish_clock(read_time(message.clock) + self._bag.clock_offset)

    def _publish_clock(self, stamp: int) -> None:
        self._clock_publisher.publish(Clock(clock=create_header(stamp).stamp))

    def _on_chunk(self, message: JointTrajectory) -> None:
        chunk = read_chunk(message)
        self._log.chunks[chunk.stamp] = chunk
        self._last_chunk_time = time.monotonic()

    def _on_inference_report(self, message: String) -> None:
        report = InferenceReport.model_validate_json(message.data)
        self._log.inference_reports[report.stamp] = report

    def _on_command(self, message: JointState) -> None:
        self._log.commands[read_time(message.header.stamp)] = np.array(message.position)

    def _on_smoother_state(self, message: String) -> None:
        self._is_armed = message.data == "armed"
        if self._log.commands:  # NaN marks a discontinuity: the next motion starts from the recorded positions
            self._log.commands[max(self._log.commands) + 1] = np.full(len(self.robot.joint_names), np.nan)


def main() -> None:
    run_node(ScorerNode)
