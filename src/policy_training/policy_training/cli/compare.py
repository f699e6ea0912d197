"""`understudy compare`."""

from pathlib import Path
from typing import Annotated

import typer

from policy_core.cli.console import print_result
from policy_core.cli.options import JsonFlag, OffsetsOption


def run_comparison(
    dataset: Annotated[Path, typer.Argument(help="A dataset.")],
    candidates: Annotated[list[str], typer.Argument(help="Encoders, by hub name or directory; or knn_vinn policies.")],
    holdout: Annotated[
        int | None, typer.Option(min=1, help="Query with the last N episodes. By default, a tenth.")
    ] = None,
    stride: Annotated[int, typer.Option(min=1, help="Use every N-th frame.")] = 1,
    mask_pooled: Annotated[
        bool, typer.Option("--mask-pooled", help="Also sweep the weight of every encoder's mask-pooled key.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the clutter and the lighting change.")] = 0,
    offsets: OffsetsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare encoders or banks by held-out kNN error: at k = 1, 8 and 32, and with the first camera disturbed."""
    from episode_io.offsets import convert_to_absolute_actions
    from episode_io.read import read_dataset
    from policy_training.data.split import DatasetSplit
    from policy_training.knn.compare import Comparison

    data = convert_to_absolute_actions(read_dataset(dataset), offsets)
    comparison = Comparison(DatasetSplit.from_dataset(data, holdout), stride, seed)
    print_result({name: comparison.compute_tables(name, mask_pooled) for name in candidates}, as_json)
