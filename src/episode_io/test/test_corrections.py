"""The frames that a policy may imitate."""

from pathlib import Path

import numpy as np
import pytest

from episode_io.corrections import select_demonstrations
from episode_io.dataset import Dataset, Episode, Origin, VectorFeature
from policy_core.errors import UnderstudyError

STEPS = np.repeat([1, 0, 1, 0, 1, 1], 10)
"""A policy moves; an operator waits, moves and waits; the policy moves; the operator moves."""
IS_OPERATOR = np.repeat([0, 1, 1, 1, 0, 1], 10)


def create_episode(is_operator=IS_OPERATOR, **origin):
    actions = np.cumsum(STEPS)[:, None] / 10
    features = {"intervention": VectorFeature(["intervention"], is_operator[:, None])}
    origin = Origin(source="bag", id="0", **origin) if origin else None
    return Episode(7, 10, actions, actions, extra_features=features, stamps=np.arange(60), origin=origin)


def select_episodes(*episodes):
    return select_demonstrations(Dataset(Path("data"), "", 10, ["joint"], [], list(episodes))).episodes


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"is_rollout": True}, [(19, 29), (50, 59)]),
        ({}, [(19, 29), (50, 59)]),
        ({"is_rollout": True, "outcome": "failure"}, [(19, 29)]),
        ({"outcome": "success"}, [(0, 59)]),
    ],
)
def test_only_the_operators_motion_is_selected_from_a_rollout(origin, expected):
    episodes = select_episodes(create_episode(**origin))
    assert [(episode.stamps[0], episode.stamps[-1]) for episode in episodes] == expected
    assert [episode.fingerprint for episode in select_episodes(*episodes)] == [x.fingerprint for x in episodes]


@pytest.mark.parametrize(("outcome", "expected_count"), [("failure", 1), ("success", 2)])
def test_last_correction_of_a_failure_is_dropped_even_if_braking_follows_it(outcome, expected_count):
    is_operator = np.append(IS_OPERATOR[:-3], [0, 0, 0])
    assert len(select_episodes(create_episode(is_operator, is_rollout=True, outcome=outcome))) == expected_count


def test_failed_demonstrations_and_uncorrected_rollouts_are_never_imitated():
    no_operator = np.zeros(60)
    rollouts = create_episode(no_operator, is_rollout=True, outcome="success"), create_episode(no_operator)
    with pytest.raises(UnderstudyError, match="nothing to imitate"):
        select_episodes(create_episode(outcome="failure"), *rollouts)
