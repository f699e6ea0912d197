"""An action for every entry of the robot file's `policies`, which runs that policy until it is done."""

import functools
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.task import Future

from policies.runs.client import GraphClient
from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND, read_time
from policy_models.metadata import read_metadata
from policy_ros.diagnostics import NodeStatus
from policy_ros.robot_node import RobotNode, run_node

_Result = FollowJointTrajectory.Result


class PolicyRunnerNode(RobotNode):
    """A goal has no trajectory. Its `goal_time_tolerance`, unless 0, is a time limit."""

    def __init__(self) -> None:
        super().__init__("policy_runner", "runner")
        self._client = GraphClient(self)
        self._worker = ThreadPoolExecutor(1)
        self._running_name = ""
        self._is_shutting_down = threading.Event()
        for name in self.robot.policies:
            ActionServer(
                self,
                FollowJointTrajectory,
                f"policies/{name}",
                functools.partial(self._execute_goal, name),
                goal_callback=functools.partial(self._accept_goal, name),
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )

    def get_status(self) -> NodeStatus:
        if self._running_name:
            return NodeStatus("running", f"running {self._running_name}")
        return NodeStatus("running", f"ready for {', '.join(self.robot.policies)}")

    def poll_shutdown(self) -> bool:
        self._is_shutting_down.set()
        return not self._running_name

    def _accept_goal(self, name: str, goal: FollowJointTrajectory.Goal) -> GoalResponse:
        """A trajectory is meant for a controller, and must not start a policy."""
        if self._running_name or goal.trajectory.points or self._is_shutting_down.is_set():
            return GoalResponse.REJECT
        self._running_name = name
        return GoalResponse.ACCEPT

    async def _execute_goal(self, name: str, goal_handle: Any) -> FollowJointTrajectory.Result:
        future = Future(executor=self.executor)
        job = self._worker.submit(self._run_policy, name, goal_handle)
        job.add_done_callback(lambda _: future.set_result(None))
        await future
        self._running_name = ""
        result = job.result()
        if result.error_code == _Result.SUCCESSFUL:
            goal_handle.succeed()
        elif goal_handle.is_cancel_requested:
            goal_handle.canceled()
        else:
            goal_handle.abort()
        return result

    def _run_policy(self, name: str, goal_handle: Any) -> FollowJointTrajectory.Result:
        def is_cancelled() -> bool:
            return goal_handle.is_cancel_requested or self._is_shutting_down.is_set()

        directory = Path(self.robot.policies[name]).expanduser().absolute()
        time_limit = read_time(goal_handle.request.goal_time_tolerance) / SECOND or math.inf
        try:
            if time_limit == math.inf and not read_metadata(directory).estimates_progress:
                raise UnderstudyError(
                    f"{directory} would never be done. Run `understudy calibrate`, or set a time limit"
                )
            self._client.load_policy(directory, is_cancelled)
            run = self._client.run_policy(time_limit, is_cancelled)
        except (UnderstudyError, OSError) as error:
            return _Result(error_code=_Result.INVALID_GOAL, error_string=f"refused: {error}")
        error_codes = {"done": _Result.SUCCESSFUL, "time_limit": _Result.GOAL_TOLERANCE_VIOLATED}
        error_code = error_codes.get(run.stop_cause, _Result.PATH_TOLERANCE_VIOLATED)
        return _Result(error_code=error_code, error_string=": ".join(filter(None, [run.stop_cause, run.message])))


def main() -> None:
    run_node(PolicyRunnerNode)
