"""A bag of two 640x480 cameras to a LeRobot dataset, compared with LeRobot's writer."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bag_to_episodes.conversion.convert import convert_sources
from benchmarks.footage import ROBOT, SyntheticFootage
from benchmarks.lerobot_runner import call_lerobot
from benchmarks.measure import Row
from episode_io.formats.lerobot.layout import CAMERA_PREFIX
from episode_io.media.video import ENCODER_OPTIONS
from episode_io.read import read_dataset
from policy_core.cli.console import log_info

SECONDS = 15
_SAME_CODEC = {"encoder": {"vcodec": "h264", "g": ROBOT.fps, "crf": None, "extra_options": ENCODER_OPTIONS}}
_STREAMING = {"streaming_encoding": True, "encoder_drop_on_full": False}
_LEROBOT_OPTIONS: dict[str, dict[str, Any]] = {
    ", defaults": {},
    ", streaming": _STREAMING,
    ", same codec": _SAME_CODEC,
    ", same codec, streaming": _SAME_CODEC | _STREAMING,
}
_FRAME_STRIDE = 7


def convert_with_lerobot(bag: Path, output_directory: Path, **options: Any) -> float:
    """Returns the seconds that it took."""
    cameras = {camera.topic: CAMERA_PREFIX + name for name, camera in ROBOT.cameras.items()}
    return call_lerobot(
        "time_conversion", bag=bag, root=output_directory, cameras=cameras, joints=ROBOT.joint_names, **options
    )


def _measure_quality(root: Path, footage: SyntheticFootage) -> tuple[float, float]:
    """The mean squared error against the bag's images, and the dataset's megabytes."""
    (episode,) = read_dataset(root).episodes
    assert len(episode) == SECONDS * ROBOT.fps
    errors = [
        np.square(image - footage.render_image(camera, _FRAME_STRIDE * index).astype(np.float32)).mean()
        for camera in ROBOT.cameras
        for index, image in enumerate(episode.read_frames(camera, _FRAME_STRIDE))
    ]
    return float(np.mean(errors)), sum(path.stat().st_size for path in root.rglob("*")) / 1e6


def measure_conversion() -> list[Row]:
    footage = SyntheticFootage()
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        bag = footage.write_bag(Path(directory, "bag"), SECONDS)
        for index, (suffix, options) in enumerate(_LEROBOT_OPTIONS.items()):
            root = Path(directory, f"understudy {index}")
            baseline_root = Path(directory, f"lerobot {index}")
            start = time.perf_counter()
            convert_sources([bag], ROBOT, root)
            seconds = time.perf_counter() - start
            baseline_seconds = convert_with_lerobot(bag, baseline_root, **options)
            rows.append(Row(f"convert{suffix}", seconds, baseline_seconds, "s", name := f"LeRobot{suffix}"))
            if options == _SAME_CODEC | _STREAMING:
                error, size = _measure_quality(root, footage)
                baseline_error, baseline_size = _measure_quality(baseline_root, footage)
                psnr, baseline_psnr = 10 * np.log10(255**2 / np.array([error, baseline_error]))
                log_info(f"PSNR: {psnr:.2f} dB, against LeRobot's {baseline_psnr:.2f}")
                rows.append(Row("convert, picture error", error, baseline_error, "MSE", name))
                rows.append(Row("convert, size", size, baseline_size, "MB", name))
    fastest = min((row for row in rows if row.unit == "s"), key=lambda row: row.baseline_cost)
    return [replace(fastest, name="convert"), *rows]
