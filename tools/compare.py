"""Trains every network variant for the same time, on one core per variant, and tabulates their closed-loop success."""

import json
import os
import queue
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from policy_core.cli.console import log_info
from tools.demo import PLANS
from tools.launching import run_understudy

VARIANTS = {
    "iris": {
        f"{network}_{inputs}": [f"{network}_{inputs}"]
        for network in ("cvae", "det", "vanilla_bc")
        for inputs in ("full", "visual", "rgb")
    },
    "farm_uf850": {f"patch_policy, {head}": ["patch_policy", "--head", head] for head in ("flow", "l1", "diffusion")},
}
_COLUMNS = {"cubes_placed": "Cubes placed", "visual_alignment": "Alignment", "jerk": "Jerk", "subject_retention": "SRR"}


def _run_cached(path: Path, *arguments: object, core: int | None = None) -> dict[str, Any]:
    if not path.exists():
        log_info(f"Creating {path}")
        path.write_text(json.dumps(run_understudy(*arguments, core=core)))
    return json.loads(path.read_bytes())


def compare_variants(
    root_directory: Annotated[Path, typer.Argument(help="For data, policies and results. A second run resumes.")],
    minutes: Annotated[float, typer.Option(min=0.01, help="Of training, per variant.")] = 5,
    robot: Annotated[Literal["iris", "farm_uf850"] | None, typer.Option(help="By default, both.")] = None,
) -> None:
    """Print the table of variants, as Markdown."""
    cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def measure_variant(robot: str, name: str) -> str:
        robot_directory = root_directory / robot
        steps = ""
        core = cores.get()
        policy = [] if name == "expert" else [robot_directory / f"{name.replace(', ', '_')}-{minutes:g}min"]
        try:
            for output_directory in policy:
                family, *options = VARIANTS[robot][name]
                options += ["--minutes", str(minutes), "--holdout", "10", "--out", str(output_directory)]
                training_result = _run_cached(
                    Path(f"{output_directory}.train.json"),
                    "train",
                    family,
                    robot_directory / "dataset",
                    *options,
                    core=core,
                )
                steps = f"{training_result['steps']:,}"
            result = Path(f"{policy[0] if policy else robot_directory / name}.rollout.json")
            metrics = _run_cached(result, "sim", "rollout", *policy, "--robot", robot, core=core)
        finally:
            cores.put(core)
        success = "{:.0%} ({:.0f} to {:.0f})".format(
            metrics["success_rate"], *(100 * bound for bound in metrics["interval_95"])
        )
        return " | ".join(
            [robot, name, steps, success, *(f"{metrics[key]:.2f}" if key in metrics else "" for key in _COLUMNS)]
        )

    robots = [robot] if robot else list(VARIANTS)
    for robot_name in robots:
        bags = root_directory / robot_name / "bags"
        dataset = root_directory / robot_name / "dataset"
        if not dataset.exists():
            if not bags.exists():
                run_understudy(
                    "sim", "record", "--robot", robot_name, "--episodes", PLANS[robot_name][1], "--out", bags
                )
            run_understudy("convert", bags, "--robot", robot_name, "--out", dataset)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        rows = pool.map(
            lambda job: measure_variant(*job),
            [(robot_name, name) for robot_name in robots for name in [*VARIANTS[robot_name], "expert"]],
        )
        titles = ["Robot", "Policy", "Steps", "Success", *_COLUMNS.values()]
        print("\n".join(f"| {line} |" for line in [" | ".join(titles), " | ".join(["---"] * len(titles)), *rows]))


if __name__ == "__main__":
    typer.run(compare_variants)
