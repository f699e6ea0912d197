"""`understudy sim`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import ComparedPoliciesOption, JsonFlag, OverwriteFlag, ReportOption
from policy_core.errors import UnderstudyError

app = typer.Typer(help="Record demonstrations, and score policies, in simulation.", no_args_is_help=True)

_DEFAULT_ROBOT = "hyundai_left"
EpisodeCountOption = Annotated[int, typer.Option("--episodes", min=1, max=10_000)]
SeedOption = Annotated[int, typer.Option(min=0, help="The first episode's seed. Later episodes increment it.")]
TaskOption = Annotated[str | None, typer.Option(help="An installed task. By default, the robot's built-in one.")]


@app.command("record")
def record_expert(
    output_directory: Annotated[Path, typer.Option("--out", help="The directory for the bags, or for the dataset.")],
    robot: Annotated[str | None, typer.Option(help=f"A name or a robot file. By default {_DEFAULT_ROBOT}.")] = None,
    task: TaskOption = None,
    env_id: Annotated[
        str | None, typer.Option("--env", help="A Meta-World task, such as metaworld/assembly-v3.")
    ] = None,
    policy: Annotated[
        Path | None, typer.Option("--correct", help="A policy that drives, and that the expert corrects.")
    ] = None,
    episode_count: EpisodeCountOption = 10,
    seed: SeedOption = 0,
    masks: Annotated[bool, typer.Option(help="Write the first camera's foreground masks too.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Record the scripted expert, one bag per episode, or with --env as a dataset."""
    from policy_core.robot.loader import load_robot
    from robot_sim.gym_envs.record import record_env_demonstrations
    from robot_sim.rollout.record import record_demonstrations

    if not env_id:
        robot_config = load_robot(robot or _DEFAULT_ROBOT)
        result = record_demonstrations(robot_config, output_directory, episode_count, seed, masks, task, policy)
    elif robot or task or policy:
        raise UnderstudyError("--env takes no --robot, --task or --correct")
    else:
        result = record_env_demonstrations(env_id, output_directory, range(seed, seed + episode_count))
    print_result(result, as_json)


@app.command("rollout")
def run_rollout(
    policy: Annotated[Path | None, typer.Argument(help="A policy directory. Without one, the expert.")] = None,
    compared_policies: ComparedPoliciesOption = None,
    robot: Annotated[str | None, typer.Option(help="By default, the one that the policy was trained for.")] = None,
    task: TaskOption = None,
    episode_count: EpisodeCountOption = 50,
    seed: SeedOption = 100_000,
    env_id: Annotated[
        str | None, typer.Option("--env", help="A Gymnasium environment, such as gym_pusht/PushT-v0.")
    ] = None,
    replan_steps: Annotated[
        int | None, typer.Option(min=1, help="With --env: the steps to run of every chunk. By default 4.")
    ] = None,
    latency: Annotated[
        float | None, typer.Option(min=0, max=5, help="Seconds from observation to chunk. By default 0.1.")
    ] = None,
    clutter: Annotated[bool, typer.Option("--clutter", help="Add six distractor objects.")] = False,
    lighting: Annotated[
        bool, typer.Option("--lighting", help="Randomize the light's intensity, color and direction.")
    ] = False,
    injected_fault: Annotated[
        Literal["covered", "swapped", "moved", "missing", "displaced", "blurred", "occluded", "shadowed"] | None,
        typer.Option("--mishap", help="A fault of a camera or an object, which starts in the first 2 s."),
    ] = None,
    report_path: ReportOption = None,
    video_path: Annotated[Path | None, typer.Option("--video", help="An .mp4 file for the first 10 episodes.")] = None,
    log_path: Annotated[Path | None, typer.Option("--log", help="A .jsonl file, for `understudy trials`.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure a policy's closed-loop success, in lockstep: the machine's load does not change it."""
    from policy_core.robot.loader import load_robot
    from policy_evaluation.report.report import ReportWriter
    from policy_models.metadata import read_metadata
    from robot_sim.gym_envs.rollout import GymRollout
    from robot_sim.rollout.rollout import Rollout
    from robot_sim.rollout.rollout_video import RolloutVideo
    from robot_sim.tasks.interface import RolloutOptions

    if not policy and (compared_policies or report_path or video_path or log_path or injected_fault or env_id):
        raise UnderstudyError("--beside, --report, --video, --log, --mishap and --env need a policy")
    seeds = range(seed, seed + episode_count)
    rollout: Rollout | GymRollout
    if env_id:
        if robot or task or latency or clutter or lighting or injected_fault:
            raise UnderstudyError("--env takes no --robot, --task, --latency, --clutter, --lighting or --mishap")
        rollout = GymRollout(env_id, seeds, replan_steps)
    else:
        if replan_steps:
            raise UnderstudyError("--replan-steps needs --env. A task replans at the robot file's policy.max_rate")
        robot = robot or (policy and read_metadata(policy).robot) or _DEFAULT_ROBOT
        latency = RolloutOptions.latency if latency is None else latency
        rollout = Rollout(load_robot(robot), seeds, RolloutOptions(latency, clutter, lighting, injected_fault), task)
    if policy:
        video = RolloutVideo(video_path, overwrite) if video_path else None
        result = rollout.score_policies(
            [policy, *(compared_policies or [])], ReportWriter(report_path, overwrite, log_path), video
        )
    else:
        assert isinstance(rollout, Rollout)
        result = rollout.score_expert()
    print_result(result, as_json)
