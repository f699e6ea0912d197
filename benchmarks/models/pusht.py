"""Trains the default Patch Policy on Push-T's human demonstrations, and scores it in `gym-pusht`."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.measure import Row
from policy_core.cli.console import log_info
from tools.launching import run_understudy

ENV_ID = "gym_pusht/PushT-v0"
_EPISODE_COUNT = 500
_PUBLISHED_SUCCESS_RATE = 0.742
"""The best that was found: DOT, from IliaLarchenko/dot_policy."""
_PUBLISHED_MAX_REWARD = 0.959
"""Diffusion Policy, from LeRobot's model card."""


def measure_pusht(dataset: str) -> list[Row]:
    """The mean of two trainings. The baselines are published figures, which are not measured here."""
    scores = []
    with tempfile.TemporaryDirectory() as directory:
        policy = Path(directory, "policy")
        train_command = "train", "patch_policy", dataset, "--out", policy, "--overwrite"
        rollout_command = "sim", "rollout", policy, "--env", ENV_ID
        # A missing environment or a wrong dataset must fail before the long trainings.
        run_understudy(*train_command, "--steps", 1, "--no-images")
        run_understudy(*rollout_command, "--episodes", 1)
        for seed in range(2):
            minutes = run_understudy(*train_command, "--seed", seed)["minutes"]
            score = run_understudy(*rollout_command, "--episodes", _EPISODE_COUNT)
            log_info(f"Seed {seed}: {minutes:.1f} minutes, success {score['success_rate']:.1%}")
            scores.append(score)
    success_rate, max_reward = (statistics.mean(x[key] for x in scores) for key in ("success_rate", "max_reward"))
    return [
        Row("pusht failures, published DOT", 100 * (1 - success_rate), 100 * (1 - _PUBLISHED_SUCCESS_RATE), "%", "DOT"),
        Row(
            "pusht 1 - max reward, published Diffusion Policy",
            1 - max_reward,
            1 - _PUBLISHED_MAX_REWARD,
            "reward",
            "Diffusion Policy",
        ),
    ]
