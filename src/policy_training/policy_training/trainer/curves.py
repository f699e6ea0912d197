"""Loss curves, as an image and as TensorBoard events. Only the main process writes them, so imports are deferred."""

from pathlib import Path

from policy_training.trainer.checkpoint import CurvePoint

_LABELS = "training loss", "validation L1"


def log_point(directory: Path, point: CurvePoint) -> None:
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(directory), filename_suffix=f".{point.step}") as writer:
        for label, value in zip(_LABELS, (point.loss, point.validation_error), strict=True):
            if value is not None:
                writer.add_scalar(label.replace(" ", "_"), value, point.step)


def plot_curve(path: Path, curve: list[CurvePoint]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="step", yscale="log")
    steps, *series = zip(*curve, strict=True)
    for label, values in zip(_LABELS, series, strict=True):
        if None not in values:
            axes.plot(steps, values, marker=".", label=label)
    axes.legend()
    figure.savefig(path)
