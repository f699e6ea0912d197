from dataclasses import replace

import pytest

import fixtures
from episode_io.offsets import convert_to_absolute_actions
from episode_io.read import read_dataset
from policy_core.errors import UnderstudyError

ABSOLUTE = read_dataset(fixtures.get_dataset())
OFFSETS = replace(
    ABSOLUTE,
    episodes=[replace(episode, action=episode.action - episode.state * (1, 1, 0)) for episode in ABSOLUTE.episodes],
)


def test_declared_offsets_give_the_absolute_actions():
    for episode, expected in zip(
        convert_to_absolute_actions(OFFSETS, "shoulder, elbow").episodes, ABSOLUTE.episodes, strict=True
    ):
        assert episode.action == pytest.approx(expected.action, abs=1e-6)
    assert convert_to_absolute_actions(ABSOLUTE, None) is ABSOLUTE


@pytest.mark.parametrize(
    ("declared", "reason"), [(None, "pass --offsets shoulder,elbow;"), ("all", "grip follow its"), ("knee", "'knee'")]
)
def test_missing_or_wrong_declaration_is_rejected(declared, reason):
    with pytest.raises(UnderstudyError, match=reason):
        convert_to_absolute_actions(OFFSETS, declared)
