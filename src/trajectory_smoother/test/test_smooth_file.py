import csv
from decimal import Decimal

import numpy as np
import pytest

import fixtures
from policy_core.chunk import Chunk
from policy_core.errors import UnderstudyError
from trajectory_smoother.offline.audit import compute_limit_fractions
from trajectory_smoother.offline.smooth_file import smooth_file
from trajectory_smoother.state_machine import Smoother, SmootherState

CLEAN_CSV = "timestamp,shoulder,elbow\n0,0.2,0.1\n0.5,0.25,0.1\n1,0.3,0.125\n"


def smooth_content(tmp_path, content):
    (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    result = smooth_file(tmp_path / "in.csv", fixtures.create_robot(), tmp_path / "out.csv", 24, overwrite=True)
    return (tmp_path / "out.csv").read_text(), result


def test_output_equals_the_live_smoothers_commands(tmp_path):
    input_path = tmp_path / "my tärgets.csv"
    output_path = tmp_path / "out.csv"
    times = np.arange(41) / 20
    targets = Chunk(fixtures.T0, times, np.array([fixtures.get_joint_positions(time) for time in times]))
    rows = [[f"{1_700_000_000 + Decimal(step) / 20}", *row] for step, row in enumerate(targets.positions.tolist())]
    with input_path.open("w", newline="") as file:
        csv.writer(file).writerows([["timestamp", *fixtures.JOINTS], *rows])
    result = fixtures.run_understudy_json(
        "smooth", input_path, "--robot", fixtures.write_robot_file(), "--out", output_path
    )
    table = list(csv.reader(output_path.read_text().splitlines()))
    assert table[0] == ["timestamp", *fixtures.JOINTS] and table[2][0] == "1700000000.01" and result["notes"] == []

    smoother = Smoother(fixtures.create_robot())
    positions = targets.positions[0]
    for tick, row in enumerate(table[1:150]):
        now = fixtures.T0 + tick * fixtures.SECOND // 100
        smoother.joints.update_state("/arm/state", fixtures.JOINTS, positions, now, now)
        smoother.joints.update_state("/hand/state", fixtures.JOINTS, positions, now, now)
        smoother.enter_state(SmootherState.ARMED, now)
        if tick % 5 == 0:
            smoother.receive_chunk(fixtures.JOINTS, Chunk(now, times[:24], targets.sample_at(now, times[:24])), now)
        positions = np.array(row[1:], float)
        assert (smoother.compute_setpoints(now)["arm"].positions[0] == positions[:2]).all()
    assert np.array(table[-1][1:], float) == pytest.approx(targets.positions[-1], abs=1e-5)
    repeated_run = fixtures.run_understudy(
        "smooth", input_path, "--robot", fixtures.write_robot_file(), "--out", output_path
    )
    assert repeated_run.returncode == 1 and "--overwrite" in repeated_run.stderr


def test_step_past_the_range_is_followed_within_the_limits_and_reported(tmp_path):
    text, result = smooth_content(tmp_path, "timestamp,grip,comment\n0,0,a\n0.1,3,b\n")
    path = np.loadtxt(text.splitlines()[1:], delimiter=",")[:, 1]
    assert path[-1] == pytest.approx(2, abs=1e-5) and path.max() <= 2 + 1e-9
    for order, limit in enumerate([1, 4, 40], 1):
        assert np.abs(np.diff(path, order)).max() * 100**order <= limit * 1.0001
    assert result["notes"][0] == "ignored the column comment" and "beyond max_jump" in result["notes"][1]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        CLEAN_CSV.replace(",", "\t"),
        "\n" + CLEAN_CSV.upper().replace(",", ", ").replace("\n", ",\n,,\n"),
    ],
)
def test_csv_dialects_give_the_same_result(tmp_path, content):
    assert smooth_content(tmp_path, content)[0] == smooth_content(tmp_path, CLEAN_CSV)[0]


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (CLEAN_CSV.replace("0.25", "nan"), "line 3: shoulder is 'nan'"),
        (CLEAN_CSV.replace("0.25", "0,25"), "line 3: 4 values under 3"),
        (CLEAN_CSV.replace("0.5", "1"), "line 4: the timestamp does not increase"),
        (CLEAN_CSV.replace("elbow", "knee"), "no column elbow"),
        (CLEAN_CSV.replace("0.2,", "11.5,"), "must be in radians"),
        (CLEAN_CSV.replace("\n1,", "\n1e9,"), "in seconds"),
        (CLEAN_CSV.encode("utf-16"), "UTF-8"),
        ("", "needs a header"),
    ],
)
def test_invalid_file_is_rejected_with_its_reason(tmp_path, content, expected_text):
    with pytest.raises(UnderstudyError, match=expected_text):
        smooth_content(tmp_path, content)
    assert not (tmp_path / "out.csv").exists()


def test_audit_measures_a_known_jerk_at_uneven_times():
    times = np.array([0, 0.01, 0.025, 0.03, 0.06])
    result = compute_limit_fractions(fixtures.create_robot().groups["hand"], times, 1 + 10 * times[:, None] ** 3)
    assert result["jerk"] == pytest.approx(60 / 40) and result["position"] == pytest.approx(0.5, abs=0.002)
