"""A task from another package, without MuJoCo and with three joints."""

import numpy as np
import pytest

import fixtures
from episode_io.read import read_dataset
from plugin_fixtures import enable_plugins
from policy_core.errors import UnderstudyError


def test_plugin_task_records_trains_and_rolls_out(tmp_path):
    robot = fixtures.write_robot_file(groups__hand__command__type="trajectory_point")
    bags = tmp_path / "bags"
    dataset = tmp_path / "dataset"
    policy = tmp_path / "policy"
    task_options = "--robot", robot, "--task", "reach"
    with enable_plugins():
        assert fixtures.call_command("sim", "record", *task_options, "--episodes", 6, "--out", bags)["successes"] == 6
        fixtures.call_command("convert", bags, "--robot", robot, "--out", dataset)
        final_actions = np.array([episode.action[-1] for episode in read_dataset(dataset).episodes])
        assert np.abs(final_actions) == pytest.approx(0.5, abs=0.02) and np.ptp(final_actions) > 0.9
        training_options = "--encoder", fixtures.get_encoder("resnet"), "--holdout", 0, "--precision", "fp32"
        fixtures.call_command(
            "train", "patch_policy", dataset, *training_options, "--steps", 200, "--batch", 16, "--out", policy
        )
        result = fixtures.call_command("sim", "rollout", policy, *task_options, "--episodes", 4, "--latency", 0)
    assert result["successes"] == 4 and result["final_error"] < 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "pusht"], "'pusht' is not installed in understudy.tasks. Expected one of: framing, hook, press"),
        (["--task", "stack"], "Task stack does not support the joints and cameras of 'hyundai_left'"),
        (["--robot", fixtures.write_robot_file()], "There is no simulation of 'tiny'"),
    ],
)
def test_rollout_rejects_an_unknown_or_mismatched_task(arguments, message):
    with pytest.raises(UnderstudyError, match=message):
        fixtures.call_command("sim", "rollout", *arguments)
