"""The HTML report of a trial log, with videos of the failures."""

import base64
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2

from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.bag_files import find_bags
from episode_io.media.video import VideoWriter
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output
from policy_core.sensors.images import decode_image
from policy_core.stamps import SECOND
from policy_core.trial_log import TrialRecord, read_trials
from policy_evaluation.report.templates import render_template
from policy_evaluation.trials.statistics import summarize_trials

_MAX_VIDEOS = 40
_VIDEO_WIDTH = 320
_VIDEO_FPS = 10


def write_trial_report(log_path: Path) -> dict[str, Any]:
    """Write it beside the log, with the suffix .html. Returns the command's result."""
    if not (records := read_trials(log_path)):
        raise UnderstudyError(f"{log_path} has no trials")
    if len({record.simulated for record in records}) > 1:
        raise UnderstudyError(f"{log_path} has both simulated and real trials, which have no common success rate")
    summary = summarize_trials(records)
    failures = [(number, record) for number, record in enumerate(records, 1) if not record.is_success]
    recorded_failures = [(number, record) for number, record in failures if record.bag][:_MAX_VIDEOS]
    videos = {}
    errors = {}
    for number, record in track_progress(recorded_failures, len(recorded_failures), "Encoding the failures"):
        try:
            videos[number] = base64.b64encode(_encode_video(log_path.parent, record)).decode()
        except (UnderstudyError, OSError) as error:
            errors[number] = str(error)
    html = render_template(
        "trials.html", **summary, is_simulated=records[0].simulated, failures=failures, videos=videos, errors=errors
    )
    report_path = log_path.with_suffix(".html")
    with stage_output(report_path, overwrite=True, is_file=True) as staged_path:
        staged_path.write_text(html, encoding="utf-8", errors="replace")
    notes = {"notes": [f"trial {number} has no video: {error}" for number, error in errors.items()]} if errors else {}
    return summary | notes | {"report": str(report_path)}


def _encode_video(directory: Path, record: TrialRecord) -> bytes:
    """An MP4 file of the first camera."""
    if len(bags := find_bags(directory / str(record.bag))) != 1:
        raise UnderstudyError(f"{record.bag} is not one bag")
    with Bag(bags[0]) as bag, tempfile.NamedTemporaryFile(suffix=".mp4") as file:
        topics = [topic for topic in record.camera_topics if topic in bag.topics][:1]
        with closing(VideoWriter(Path(file.name), _VIDEO_FPS)) as video:
            next_stamp = 0
            for message in bag.read_messages(topics):
                _, stamp, _ = message
                if stamp >= next_stamp:
                    next_stamp = max(next_stamp + SECOND // _VIDEO_FPS, stamp)
                    image = decode_image(bag.parse_message(message))
                    size = _VIDEO_WIDTH, max(_VIDEO_WIDTH * image.shape[0] // image.shape[1] // 2 * 2, 2)
                    video.write(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
        if not video.shape:
            raise UnderstudyError(f"{record.bag} has no image")
        return Path(file.name).read_bytes()
