"""The policy node: it predicts a chunk from the latest observation. Loading and inference run in a worker thread."""

import functools
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from std_msgs.msg import Float64, String
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from policy_core.chunk import Chunk, Observation
from policy_core.control.chunk_checks import CHUNK_TOPIC
from policy_core.control.completion import CompletionMonitor
from policy_core.control.scheduling import InferenceRateLimiter
from policy_core.control.unfamiliarity import UnfamiliarityMonitor
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import REPLAY_NAMESPACE, SIM_NAMESPACE, RobotConfig
from policy_core.robot.topics import POLICY_SOURCE, SOURCE_TOPIC
from policy_core.sensors.images import decode_image, read_image
from policy_core.sensors.synchronizer import ObservationSynchronizer
from policy_core.stamps import SECOND, read_time
from policy_core.status import Condition, StatusCode, format_conditions
from policy_models.adapter import RobotPolicyAdapter
from policy_models.metadata import METADATA_FILE, NO_DETECTOR_MESSAGE
from policy_ros import qos
from policy_ros.diagnostics import NodeStatus
from policy_ros.inference_report import INFERENCE_REPORT_TOPIC, InferenceReport
from policy_ros.messages import create_trajectory_message
from policy_ros.names import (
    ARM_SERVICE,
    GOAL_IMAGE_TOPIC,
    POLICY_STATUS_TOPIC,
    PROGRESS_TOPIC,
    SMOOTHER_STATE_TOPIC,
    get_observation_topic,
)
from policy_ros.robot_node import RobotNode, run_node
from policy_ros.transport import configure_udp_transport

_MAX_UNFINISHED_PROGRESS = 0.99
_MAX_SHOWN_VALUES = 9
_LOADING = Condition(StatusCode.POLICY_LOADING, "", "the policy is loading")


def _read_policy_version(robot: RobotConfig) -> tuple[int, int] | None:
    """A value that changes when the policy is rewritten. An external family's directory may have no metadata file."""
    directory = Path(robot.policy.directory).expanduser()
    for path in [directory / METADATA_FILE, directory] if robot.policy.directory else []:
        with suppress(OSError):
            stat = path.stat()
            return stat.st_ino, stat.st_mtime_ns
    return None


def _format_reading(values: np.ndarray) -> str:
    if len(values) > _MAX_SHOWN_VALUES:
        return f"{values.min():.3g} to {values.max():.3g}"
    return " ".join(f"{value:.3g}" for value in values.tolist())


class PolicyNode(RobotNode):
    """It runs a policy of any family, whatever its `name`."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "policy", "policy")
        cv2.setNumThreads(1)  # leave the cores to the encoder
        self._synchronizer = ObservationSynchronizer(self.robot, self.driver_namespace)
        self._unfamiliarity = UnfamiliarityMonitor()
        self._rate_limiter = InferenceRateLimiter()
        self._worker = ThreadPoolExecutor(1)
        self._job: Future[None]
        self._policy: RobotPolicyAdapter | None = None
        self._policy_condition: Condition | None = None
        self._policy_version: tuple[int, int] | None = None
        self._goal = read_image(Path(self.robot.policy.goal).expanduser()) if self.robot.policy.goal else None
        self._goal_error = ""
        self._published_status: str | None = None
        self._is_armed = False
        self._completion: CompletionMonitor | None = None
        """Set while the policy has control."""
        self._progress_publisher = self.create_publisher(Float64, PROGRESS_TOPIC, 10)
        self._arm_client = self.create_client(SetBool, ARM_SERVICE)
        # In this order: a smoother that has discovered the chunk publisher must know to wait for a status.
        self._status_publisher = self.create_publisher(String, POLICY_STATUS_TOPIC, qos.LATCHED)
        self._chunk_publisher = self.create_publisher(JointTrajectory, CHUNK_TOPIC, qos.RELIABLE_LATEST)
        self._report_publisher = self.create_publisher(String, INFERENCE_REPORT_TOPIC, 10)
        self.subscribe_joint_states(self._synchronizer.joints, self._schedule_inference)
        self.subscribe_sensors(self._on_sensor_message, self.robot.sensors)
        self._image_subscriptions: list[Subscription] = []
        self._subscribe_images(is_preprocessed=True)
        self.create_subscription(String, SMOOTHER_STATE_TOPIC, self._on_smoother_state, qos.LATCHED)
        self.create_subscription(String, SOURCE_TOPIC, self._on_source, qos.LATCHED)
        self.create_subscription(Image, GOAL_IMAGE_TOPIC, self._on_goal, qos.LATCHED)
        self.create_timer(0.05, self._publish_status, clock=self.steady_clock)
        self.create_timer(0.5, self._reload_changed_policy, clock=self.steady_clock)
        self._start_loading(self.robot)

    def get_status(self) -> NodeStatus:
        if condition := self._policy_condition:
            return NodeStatus.from_conditions("loading" if condition is _LOADING else "error", self._get_conditions())
        if conditions := self._get_conditions():
            return NodeStatus.from_conditions("waiting", conditions)
        return NodeStatus("running", f"running; {self.metrics['inference']}")

    def reconfigure(self, robot: RobotConfig) -> None:
        current = self.robot.policy
        if robot.policy.task != current.task and self._is_armed:
            raise UnderstudyError("disarm before changing the task")
        if robot.policy.goal and robot.policy.goal != current.goal:
            self._goal = read_image(Path(robot.policy.goal).expanduser())
            self._goal_error = ""
        if any(
            getattr(robot.policy, key) != getattr(current, key)
            for key in ("directory", "precision", "disarm_when_done")
        ):
            self._start_loading(robot)

    def poll_shutdown(self) -> bool:
        self._worker.shutdown(cancel_futures=True)
        return True

    def _subscribe_images(self, is_preprocessed: bool) -> None:
        for subscription in self._image_subscriptions:
            self.destroy_subscription(subscription)
        self._receives_preprocessed = is_preprocessed
        self._synchronizer.select_frame_type(is_preprocessed)
        self._image_subscriptions = [
            self.create_subscription(
                Image,
                get_observation_topic(name, is_preprocessed),
                functools.partial(self._on_image, name, is_preprocessed),
                qos.RELIABLE_LATEST,
            )
            for name in self.robot.cameras
        ]

    def _match_image_topics(self, policy: RobotPolicyAdapter | None) -> None:
        if policy and self._receives_preprocessed == bool(policy.card.image_sizes):
            self._subscribe_images(not policy.card.image_sizes)

    def _get_conditions(self) -> list[Condition]:
        self._match_image_topics(self._policy)
        input_conditions = self._synchronizer.get_conditions(self.get_time())
        if self._policy and not input_conditions:
            input_conditions = self._unfamiliarity.conditions
        return [*filter(None, [self._policy_condition, self._check_goal()]), *input_conditions]

    def _check_goal(self) -> Condition | None:
        """The goal is an image, a text, or both."""
        policy = self._policy
        if policy and policy.card.needs_task and not self.robot.policy.task:
            return Condition(StatusCode.TASK_MISSING, "task", f"no task. Pass one, as task:='{policy.card.tasks[0]}'")
        if self._goal is not None or not policy or not policy.needs_goal:
            return None
        hint = f"no goal image. Pass goal:=IMAGE, or publish one, latched, on {GOAL_IMAGE_TOPIC}"
        return Condition(StatusCode.GOAL_MISSING, GOAL_IMAGE_TOPIC, self._goal_error or hint)

    def _publish_status(self) -> None:
        """The status is empty without conditions. Otherwise the policy cannot take, or keep, control of the robot."""
        if (status := format_conditions(self._get_conditions())) != self._published_status:
            self._published_status = status
            self._status_publisher.publish(String(data=status))

    def _reload_changed_policy(self) -> None:
        """Load a policy that has been edited or retrained, but never while the smoother is armed."""
        if not self._is_armed and _read_policy_version(self.robot) != self._policy_version:
            self._start_loading(self.robot)

    def _start_loading(self, robot: RobotConfig) -> None:
        self._policy_condition = _LOADING
        self._policy = None
        self._policy_version = _read_policy_version(robot)
        self._publish_status()
        self._job = self._worker.submit(self._load_policy, robot)

    def _load_policy(self, robot: RobotConfig) -> None:
        self._policy_condition = _LOADING  # an earlier job may have replaced it
        self._policy = None
        self._unfamiliarity = UnfamiliarityMonitor()
        try:
            if not robot.policy.directory:
                raise UnderstudyError("no policy is named. Pass policy:=DIR, or set policy.folder")
            is_simulated = self.driver_namespace in (SIM_NAMESPACE, REPLAY_NAMESPACE)
            policy = RobotPolicyAdapter(Path(robot.policy.directory).expanduser(), robot, is_simulated)
        except Exception as error:  # the node keeps running, to report it
            message = str(error) or type(error).__name__
            self._policy_condition = Condition(StatusCode.POLICY_LOAD_FAILED, robot.policy.directory, message)
        else:
            self.metrics["inference"] = policy.backend_description
            if policy.cameras and not policy.card.has_anomaly_detector:
                self.metrics["inference"] = f"{policy.backend_description}; {NO_DETECTOR_MESSAGE}"
            self._policy = policy
            self._policy_condition = None

    def _reset_policy(self) -> None:
        if policy := self._policy:
            self._worker.submit(policy.reset)

    def _on_smoother_state(self, message: String) -> None:
        self._is_armed = message.data == "armed"
        self._synchronizer.sensors.set_tare(self.get_time() if self._is_armed else None)
        self._reset_policy()

    def _on_source(self, message: String) -> None:
        self._completion = CompletionMonitor() if message.data == POLICY_SOURCE else None
        self._reset_policy()  # The history from before a handover does not lead to the current state.

    def _on_goal(self, message: Image) -> None:
        try:
            self._goal = decode_image(message)
            self._goal_error = ""
        except UnderstudyError as error:
            self._goal = None
            self._goal_error = f"{GOAL_IMAGE_TOPIC} is unusable: {error}"

    def _on_sensor_message(self, name: str, message: Any) -> None:
        self._synchronizer.sensors.add_message(name, message, self.get_time())

    def _on_image(self, name: str, is_preprocessed: bool, message: Image) -> None:
        if is_preprocessed != self._receives_preprocessed:
            return
        try:
            self._synchronizer.add_image(name, read_time(message.header.stamp), decode_image(message), self.get_time())
        except UnderstudyError as error:
            self.get_logger().error(f"{get_observation_topic(name)}: {error}", throttle_duration_sec=5)
        else:
            self._schedule_inference()

    def _on_inference_done(self) -> None:
        self._publish_status()
        self._schedule_inference()

    def _schedule_inference(self) -> None:
        """Start inference on the latest observation, if one is due. Older observations are never queued."""
        now = self.get_time()
        self._match_image_topics(policy := self._policy)
        if now < self._rate_limiter.last_stamp - SECOND // 10:  # the clock went back, as when a bag loops
            self._rate_limiter.reset()
        if not policy or not self._job.done() or not self._rate_limiter.is_due(self._synchronizer.lead_stamp):
            return
        observation = None if self._check_goal() else self._synchronizer.get_latest_observation(now)
        if observation and self._rate_limiter.is_due(observation.stamp):
            self._rate_limiter.record_inference(observation.stamp, self.robot.policy.max_rate, self.robot.fps)
            observation = replace(observation, goal=self._goal, task=self.robot.policy.task)
            self._job = self._worker.submit(self._run_inference, policy, observation)
            self._job.add_done_callback(lambda _: self.executor.create_task(self._on_inference_done))

    def _run_inference(self, policy: RobotPolicyAdapter, observation: Observation) -> None:
        start = time.perf_counter()
        observation_age = max(self.get_time() - observation.stamp, 0) / SECOND
        try:
            chunk = policy.predict(observation)
        except Exception as error:
            message = f"inference failed: {type(error).__name__}: {error}"
            self._policy_condition = Condition(StatusCode.INFERENCE_FAILED, self.robot.policy.directory, message)
            self._policy = None
            return
        inference_ms = 1000 * (time.perf_counter() - start)
        latency_ms = 1000 * observation_age + inference_ms
        self._chunk_publisher.publish(create_trajectory_message(self.robot.joint_names, chunk))
        self._unfamiliarity.update_state(chunk, self.robot.policy.max_unfamiliarity)
        self._publish_progress(chunk)
        self.metrics = (  # a new dict, since the executor's thread may be iterating over the old one
            self.metrics
            | {"inference ms": round(inference_ms, 1), "stamp to chunk ms": round(latency_ms, 1)}
            | {f"unfamiliarity of {camera}": round(score, 2) for camera, score in chunk.unfamiliarity.items()}
            | {key: _format_reading(values) for key, values in observation.features.items()}
        )
        if self._report_publisher.get_subscription_count():
            report = InferenceReport(
                stamp=chunk.stamp,
                inference_ms=inference_ms,
                latency_ms=latency_ms,
                unfamiliarity=chunk.unfamiliarity,
                retrieved=policy.get_thumbnails(),
            )
            self._report_publisher.publish(String(data=report.model_dump_json()))

    def _publish_progress(self, chunk: Chunk) -> None:
        """It is exactly 1 only when the task is done."""
        if not chunk.progress:
            return
        if completion := self._completion:
            completion.update_state(chunk)
        is_done = bool(completion and completion.is_done)
        progress = 1.0 if is_done else min(chunk.progress.fraction, _MAX_UNFINISHED_PROGRESS)
        self._progress_publisher.publish(Float64(data=float(progress)))
        self.metrics = self.metrics | {"progress": "done" if is_done else f"{progress:.0%}"}
        if is_done and self.robot.policy.disarm_when_done and self.driver_namespace != REPLAY_NAMESPACE:
            self._arm_client.call_async(SetBool.Request(data=False))


def main() -> None:
    """The node's default name is the executable's: `policy`, or a built-in family's."""
    with configure_udp_transport():
        run_node(lambda: PolicyNode(Path(sys.argv[0]).name))
