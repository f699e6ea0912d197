"""Measures the closed-loop success of policies on a task."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from policy_core.chunk import Policy
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig
from policy_evaluation.report.report import ReportEntry, ReportWriter
from policy_models.adapter import RobotPolicyAdapter
from policy_models.stepper import get_horizon
from robot_sim.rollout.episode import run_episode
from robot_sim.rollout.rollout_video import RolloutVideo
from robot_sim.rollout.scoring import RolloutScore
from robot_sim.tasks.interface import Environment, RolloutOptions, create_task, require_expert


@dataclass(frozen=True)
class Rollout:
    robot: RobotConfig
    seeds: range
    options: RolloutOptions
    task_name: str | None = None
    """By default, the built-in task for `robot`."""

    def __str__(self) -> str:
        return f"seeds {self.seeds[0]} to {self.seeds[-1]}, {self.options}"

    def score_expert(self) -> dict[str, Any]:
        task = create_task(self.robot, self.task_name)
        with closing(task.create_env(self.robot, replace(self.options, uses_images=False))) as env:
            return self._score_episodes(env, require_expert(task, env)).summary

    def score_policies(
        self, policy_directories: list[Path], report_writer: ReportWriter, video: RolloutVideo | None = None
    ) -> dict[str, Any]:
        task = create_task(self.robot, self.task_name)
        policies = [RobotPolicyAdapter(directory, self.robot, is_simulated=True) for directory in policy_directories]
        step_count = min(get_horizon(policy.card, None) for policy in policies)
        entries: list[ReportEntry] = []
        with ExitStack() as stack:  # the report renders images from the logs, so the environments stay open
            for directory, policy in zip(policy_directories, policies, strict=True):
                options = replace(self.options, uses_images=bool(policy.cameras))
                env = stack.enter_context(closing(task.create_env(self.robot, options)))
                if policy.needs_goal and env.reset(seed=self.seeds[0])[0].goal is None:
                    raise UnderstudyError(
                        f"The policy needs a goal image, which {self.robot.name}'s task does not have"
                    )
                score = self._score_episodes(env, policy, None if entries else video)
                entries.append(score.create_entry(directory, policy, self.robot.joint_names, step_count))
            return report_writer.write_report("rollout", f"{self.robot.name}, {self}", entries)

    def _score_episodes(self, env: Environment, policy: Policy, video: RolloutVideo | None = None) -> RolloutScore:
        results = (run_episode(env, self.robot, policy, seed) for seed in self.seeds)
        return RolloutScore.from_results(results, self.seeds, self.robot.fps, video)
