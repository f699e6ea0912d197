"""`understudy trials`."""

import itertools

import pytest
from scipy.stats import fisher_exact

import fixtures
from policy_core.errors import UnderstudyError
from policy_core.trial_log import TrialRecord, append_trials, read_trials
from policy_evaluation.trials.statistics import compute_p_value


def create_trials(policy, success_count, failure_count, **fields):
    fields = {"stop_cause": "done", "duration": 1.0, "simulated": False} | fields
    outcomes = ["success"] * success_count + ["failure"] * failure_count
    return [TrialRecord(policy=policy, outcome=outcome, **fields) for outcome in outcomes]


def test_p_value_equals_scipys():
    for table in itertools.product([(0, 5), (3, 4), (18, 2), (470, 30)], [(0, 1), (9, 11), (440, 60)]):
        counts = [count for successes, failures in table for count in (successes, successes + failures)]
        assert compute_p_value(*counts) == pytest.approx(fisher_exact(table).pvalue)


def test_report_corrects_for_the_pairs_and_counts_a_takeover_as_a_failure(tmp_path):
    trials = create_trials("a", 19, 1) + create_trials("b", 12, 8) + create_trials("c", 20, 0, intervened=True)
    append_trials(tmp_path / "trials.jsonl", trials)
    result = fixtures.call_command("trials", tmp_path)
    assert [policy["successes"] for policy in result["policies"].values()] == [19, 12, 0]
    assert [comparison["significant"] for comparison in result["comparisons"].values()] == [False, True, True]
    assert result["comparisons"]["a and b"]["p_value"] == pytest.approx(3 * fisher_exact([[19, 1], [12, 8]]).pvalue)


def test_missing_bag_costs_only_its_video(tmp_path):
    append_trials(tmp_path / "trials.jsonl", create_trials("a", 1, 1, bag="deleted"))
    result = fixtures.call_command("trials", tmp_path)
    assert result["policies"]["a"]["success_rate"] == 0.5 and "trial 2 has no video" in result["notes"][0]


def test_log_that_an_editor_saved_is_read_and_continued(tmp_path):
    path = tmp_path / "trials.jsonl"
    trials = create_trials("röbot", 1, 1)
    path.write_text("\r\n\r\n".join(trial.model_dump_json() for trial in trials), encoding="utf-8-sig")
    append_trials(path, trials)
    assert read_trials(path) == trials * 2


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"policy": "a"', "line 2 is not valid JSON"),
        (create_trials("a", 1, 0, simulated=True)[0].model_dump_json(), "both simulated and real"),
    ],
)
def test_invalid_log_is_refused(tmp_path, line, expected):
    (tmp_path / "trials.jsonl").write_text(f"{create_trials('a', 1, 0)[0].model_dump_json()}\n{line}")
    with pytest.raises(UnderstudyError, match=expected):
        fixtures.call_command("trials", tmp_path)
