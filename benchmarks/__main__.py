"""`./run bench`."""

import json
import pkgutil
from typing import Annotated

import typer

from benchmarks.measure import Row
from policy_core.cli.console import log_info
from policy_core.cli.main import run_script
from policy_core.cli.options import JsonFlag
from policy_core.errors import UnderstudyError
from policy_models.backends.devices import has_cuda

BENCHMARKS = {
    "knn_vinn": ("models.inference:measure_inference", "knn_vinn"),
    "patch_policy": ("models.inference:measure_inference", "patch_policy"),
    "cvae_act": ("models.inference:measure_inference", "cvae_act"),
    "lerobot_act": ("models.inference:compare_with_act",),
    "knn_search": ("models.knn_search:measure_search",),
    "train_cvae": ("models.training:measure_training", "cvae_act"),
    "train_patch": ("models.training:measure_training", "patch_policy"),
    "graph": ("live.graph:measure_graph",),
    "convert": ("data.convert:measure_conversion",),
    "convert_scaling": ("data.convert_scaling:measure_scaling",),
    "loader": ("data.loader:measure_loader",),
    "smoother": ("live.smoother:measure_tracking",),
    "smoother_period": ("live.smoother_period:measure_period",),
    "metaworld": ("models.meta_world:measure_meta_world",),
    "correct_knn": ("models.corrections:measure_corrections", "knn_vinn"),
    "correct_patch": ("models.corrections:measure_corrections", "patch_policy"),
    "sensors": ("models.sensors:measure_sensors",),
    "gpu": ("models.gpu:measure_gpu",),
}
"""The function, which is imported on demand, and its arguments."""
_TRAINING_BENCHMARKS = "metaworld", "correct_knn", "correct_patch", "sensors"


def _select_benchmarks(names: list[str]) -> dict[str, tuple[str, ...]]:
    if "pusht" in names:
        if len(names) != 2 or names[0] != "pusht":
            raise UnderstudyError("pusht runs alone, and takes the Push-T dataset: ./run bench pusht DATASET")
        return {"pusht": ("models.pusht:measure_pusht", names[1])}
    if unknown_names := [name for name in names if name not in BENCHMARKS]:
        raise UnderstudyError(f"There is no benchmark {unknown_names[0]}. Expected one of: {', '.join(BENCHMARKS)}")
    skipped_names = {*_TRAINING_BENCHMARKS, *([] if has_cuda() else ["gpu"])}
    return {name: BENCHMARKS[name] for name in names or [name for name in BENCHMARKS if name not in skipped_names]}


def run_benchmarks(
    names: Annotated[list[str] | None, typer.Argument(help=f"{', '.join(BENCHMARKS)}; or pusht DATASET")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run some benchmarks, or all that time something and can run here. A ratio above 1 beats the baseline."""
    rows: list[Row] = []
    for name, (target, *arguments) in _select_benchmarks(names or []).items():
        log_info(f"Running {name}")
        rows += pkgutil.resolve_name(f"benchmarks.{target}")(*arguments)
    if as_json:
        print(json.dumps([row.to_json() for row in rows], indent=2))
        return
    width = max(len(row.name) for row in rows)
    print(f"{'':{width}} {'ours':>10} {'baseline':>10} {'unit':8} {'ratio':>7}  against")
    for row in rows:
        costs = f"{row.cost:10.4g} {row.baseline_cost:10.4g} {row.unit:8}"
        print(f"{row.name:{width}} {costs} {row.ratio:7.2f}  {row.baseline_name}")


if __name__ == "__main__":
    run_script(run_benchmarks)
