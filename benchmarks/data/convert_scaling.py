"""`understudy convert` on a 10-minute bag. The baseline is a 1-minute bag, so a ratio of 1 is flat or linear."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.footage import ROBOT, SyntheticFootage
from benchmarks.measure import Row

_MEASURING_SCRIPT = """
import re, sys
from policy_core.cli.main import main
try:
    main()
finally:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def _measure_cost(minutes: int) -> tuple[float, float]:
    """Peak megabytes, and seconds per minute. The cameras are JPEG, or the longer bag would take 33 GB."""
    with tempfile.TemporaryDirectory() as directory:
        bag = SyntheticFootage().write_bag(Path(directory, "bag"), 60 * minutes, uses_jpeg=True)
        command = [
            sys.executable,
            "-c",
            _MEASURING_SCRIPT,
            "convert",
            str(bag),
            "--robot",
            ROBOT.name,
            "--out",
            f"{directory}/dataset",
        ]
        start = time.perf_counter()
        peak_kilobytes = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1]
        return int(peak_kilobytes) * 1024 / 1e6, (time.perf_counter() - start) / minutes


def measure_scaling() -> list[Row]:
    (long_peak, long_time) = _measure_cost(10)
    (short_peak, short_time) = _measure_cost(1)
    return [
        Row("convert_scaling, memory", long_peak, short_peak, "MB", "a 1-minute bag"),
        Row("convert_scaling, time", long_time, short_time, "s/min", "a 1-minute bag"),
    ]
