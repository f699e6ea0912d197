"""A video of launched trials."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from episode_io.media.video import VideoWriter
from policy_core.chunk import interpolate_rows
from policy_core.robot.schema import RobotConfig
from robot_sim.rollout.rollout_video import draw_caption
from robot_sim.simulation.cameras import CameraRenderer
from robot_sim.simulation.scene import IMAGE_HEIGHT, IMAGE_WIDTH
from robot_sim.tasks.builtin import create_builtin_task

FPS = 15


@dataclass(frozen=True)
class TrialRecording:
    outcome: str
    goal: np.ndarray | None
    qpos_history: np.ndarray
    """(samples, 1 + nq): seconds, then MuJoCo's qpos."""


def write_video(path: Path, robot: RobotConfig, trials: list[TrialRecording]) -> None:
    """An overview of the scene, beside the robot's camera images and any goal image."""
    with (
        closing(CameraRenderer(create_builtin_task(robot).model)) as renderer,
        closing(VideoWriter(path, FPS)) as video,
    ):
        for trial_number, trial in enumerate(trials, 1):
            if not len(trial.qpos_history):
                continue
            times = trial.qpos_history[:, 0]
            for time in np.arange(times[0], times[-1] + 0.5, 1 / FPS):
                qpos = interpolate_rows(time, times, trial.qpos_history[:, 1:])
                overview, *images = renderer.render(qpos, ["overview", *robot.cameras]).values()
                if trial.goal is not None:
                    images.append(trial.goal)
                sidebar = cv2.resize(np.vstack(images), (IMAGE_WIDTH // 2, IMAGE_HEIGHT), interpolation=cv2.INTER_AREA)
                frame = np.hstack([overview, sidebar])
                caption = f"Trial {trial_number}: {trial.outcome}" if time >= times[-1] else f"Trial {trial_number}"
                draw_caption(frame, caption)
                video.write(frame)
