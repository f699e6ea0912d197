"""A series of trials on a launched graph. The operator resets the scene and gives every outcome."""

import random
import shutil
import signal
import subprocess
import time
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from rclpy.node import Node
from std_msgs.msg import String

from policies.bringup.settings import create_record_command
from policies.operator.recorded_topics import RecorderMonitor
from policies.operator.takeover_key import TakeoverKey
from policies.operator.terminal import read_keys
from policies.runs.client import GraphClient, RunResult, wait_until
from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.markers import OUTCOMES, Outcome
from policy_core.robot.schema import RobotConfig
from policy_core.robot.topics import MARKER_TOPIC, list_camera_topics
from policy_core.trial_log import LOG_FILE, TrialRecord, append_trials, read_trials
from policy_ros import qos

INPUT_TOPIC = "trials/input"
PROMPT_TOPIC = "trials/prompt"
_KEY_INPUTS = {" ": "next", "y": "success", "n": "failure", "d": "discard", "q": "quit"}
_RECORDER_TIMEOUT = 60.0


@dataclass(frozen=True)
class TrialSettings:
    robot: RobotConfig
    policies: list[Path]
    trial_count: int
    """For every policy, including those that are already in the log."""
    time_limit: float
    output_directory: Path
    driver_namespace: str
    moves_home: bool


class TrialSeries:
    """`node` must spin in another thread."""

    def __init__(self, node: Node, settings: TrialSettings, terminal: BinaryIO | None) -> None:
        self._node = node
        self._settings = settings
        self._terminal = terminal
        self._client = GraphClient(node)
        self._recorder_monitor = RecorderMonitor(node, settings.robot, settings.driver_namespace)
        self._takeover_key = TakeoverKey(node) if settings.robot.operator else None
        self._inputs: deque[str] = deque()
        self._marker_publisher = node.create_publisher(String, MARKER_TOPIC, 10)
        self._prompt_publisher = node.create_publisher(String, PROMPT_TOPIC, qos.LATCHED)
        node.create_subscription(String, INPUT_TOPIC, lambda x: self._inputs.append(x.data.strip().lower()), 10)

    def run_trials(self) -> None:
        """Until every policy has its trials. The operator's `quit` raises `KeyboardInterrupt`."""
        settings = self._settings
        log_path = settings.output_directory / LOG_FILE
        records = read_trials(log_path) if log_path.exists() else []
        if any(record.simulated != bool(settings.driver_namespace) for record in records):
            raise UnderstudyError(f"{log_path} would have both simulated and real trials. Choose another --out")
        counts = Counter(record.policy for record in records)
        while (min_count := min(counts[str(policy)] for policy in settings.policies)) < settings.trial_count:
            # Every policy runs once per round, so that a drift of the scene or the operator affects all alike.
            policy = random.choice([policy for policy in settings.policies if counts[str(policy)] == min_count])
            log_info(f"Round {min_count + 1} of {settings.trial_count}")
            self._client.load_policy(policy)
            if record := self._run_trial(policy):
                append_trials(log_path, [record])
                counts[record.policy] += 1

    def _run_trial(self, policy: Path) -> TrialRecord | None:
        """None for a trial that is discarded, or that could not start."""
        settings = self._settings
        try:
            if settings.moves_home:
                self._request_input("home", "Stand clear. Space: move home. q: quit", ["next"])
                self._set_prompt("homing", "Moving home. Any key stops")
                self._client.move_home(self._poll_inputs)
                if self._inputs:
                    return None
            self._request_input("start", "Reset the scene, and stand clear. Space: start. q: quit", ["next"])
            bag_name = f"bags/{time.strftime('%Y-%m-%d_%H-%M-%S')}"
            with self._record_bag(settings.output_directory / bag_name):
                result, outcome = self._run_policy()
        except UnderstudyError as error:
            log_info(f"The trial is not counted: {error}")
            return None
        if outcome not in OUTCOMES:
            return None
        return TrialRecord(
            policy=str(policy),
            outcome=cast(Outcome, outcome),
            stop_cause=result.stop_cause,
            duration=round(result.duration, 3),
            simulated=bool(settings.driver_namespace),
            intervened=result.has_intervention,
            bag=bag_name,
            camera_topics=list_camera_topics(settings.robot, self._node.get_namespace(), settings.driver_namespace),
        )

    def _run_policy(self) -> tuple[RunResult, str]:
        """The second value is the operator's outcome, or `discard`."""
        self._marker_publisher.publish(String(data="start"))
        takeover_help = " t: take over or hand back." if self._takeover_key else ""
        self._set_prompt("running", f"Running.{takeover_help} Any other key stops")
        result = self._client.run_policy(self._settings.time_limit, self._poll_inputs)
        self._marker_publisher.publish(String(data="stop"))
        labels = [*OUTCOMES, "discard"]
        if (outcome := self._inputs[0] if self._inputs else "") not in labels:
            prompt = f"Stopped: {result.message or result.stop_cause}. y: success. n: failure. d: discard"
            outcome = self._request_input("outcome", prompt, labels)
        self._marker_publisher.publish(String(data=outcome))
        time.sleep(0.2)  # For the recorder to receive it.
        return result, outcome

    @contextmanager
    def _record_bag(self, path: Path) -> Iterator[None]:
        """If the policy never starts, the bag is deleted: `convert` would take it for a demonstration."""
        if path.exists():
            raise UnderstudyError(f"{path} exists")
        path.parent.mkdir(parents=True, exist_ok=True)
        motion_count = self._client.motion_count
        monitor = self._recorder_monitor
        command = ["setpriv", "--pdeathsig", "TERM", *create_record_command(path, monitor.topics)]
        with path.with_suffix(".log").open("w") as log:
            recorder = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)
        try:
            description = f"the recorder to subscribe to the robot's topics. See {log.name}"
            wait_until(lambda: not monitor.format_missing_topics() or recorder.poll(), _RECORDER_TIMEOUT, description)
            if recorder.returncode:
                raise UnderstudyError(f"the recorder failed. See {log.name}")
            yield
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.wait()
            if self._client.motion_count == motion_count:
                shutil.rmtree(path, ignore_errors=True)

    def _poll_inputs(self) -> bool:
        """Whether there is any input. A key without a meaning is an input too, so that it stops a motion."""
        for key in read_keys(self._terminal):
            if key == "t" and self._takeover_key:
                log_info(self._takeover_key.toggle_control())
            else:
                self._inputs.append(_KEY_INPUTS.get(key, key))
        return bool(self._inputs)

    def _set_prompt(self, name: str, text: str) -> None:
        log_info(text)
        self._prompt_publisher.publish(String(data=name))

    def _request_input(self, name: str, text: str, choices: Collection[str]) -> str:
        """Earlier inputs are dropped, so that a repeated key cannot start a motion."""
        self._poll_inputs()
        self._inputs.clear()
        self._set_prompt(name, text)
        while (choice := self._inputs.popleft() if self._poll_inputs() else "") not in choices:
            if choice == "quit" and name != "outcome":
                raise KeyboardInterrupt
            time.sleep(0.02)
        return choice
