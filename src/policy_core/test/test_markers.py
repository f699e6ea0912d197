"""Episode markers with outcomes."""

import pytest

from policy_core.markers import find_episode_intervals


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        ("start Success start failure", [(1, 2, "success"), (3, 4, "failure")]),
        ("start stop failure success", [(1, 2, "success")]),
        ("start stop start discard success", [(1, 2, None)]),
        ("start success discard start", [(4, 9, None)]),
        ("failure", [(0, 1, "failure")]),
    ],
)
def test_outcome_ends_the_open_episode_or_labels_the_last(markers, expected):
    assert find_episode_intervals(list(enumerate(markers.split(), 1)), 0, 9)[0] == expected
