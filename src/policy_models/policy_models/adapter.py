"""Checks a policy against a robot, and translates between their camera names and joint orders."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from policy_core.chunk import Chunk, Observation
from policy_core.errors import UnderstudyError
from policy_core.robot.angles import compute_centering_shift
from policy_core.robot.schema import RobotConfig
from policy_core.thumbnail import Thumbnail
from policy_models.metadata import read_metadata


class RobotPolicyAdapter:
    """A `Policy` whose observations and chunks use the robot file's camera names and joint order."""

    def __init__(self, directory: Path, robot: RobotConfig, is_simulated: bool) -> None:
        self.card = read_metadata(directory)
        if errors := self.card.check_compatibility(robot, is_simulated):
            raise UnderstudyError(f"the policy at {directory} is refused: {'; '.join(errors)}")
        from policy_models.load import load_policy

        self._policy = load_policy(directory, robot.policy.precision == "auto")
        self.needs_goal = self.card.needs_goal
        self.backend_description = self._policy.backend_description
        self.cameras = {name: robot.find_camera(name) or name for name in self.card.cameras}
        """The robot file's name for every camera of the policy."""
        self._to_policy_order = [robot.joint_names.index(name) for name in self.card.joint_names]
        self._to_robot_order = [self.card.joint_names.index(name) for name in robot.joint_names]
        self._robot = robot
        self._turn_shift: np.ndarray | None = None
        """(joints,) whole turns that move continuous joints to the turn on which the demonstrations start."""

    def get_thumbnails(self) -> list[Thumbnail]:
        return self._policy.get_thumbnails()

    def reset(self) -> None:
        self._policy.reset()
        self._turn_shift = None

    def predict(self, observation: Observation) -> Chunk:
        if self._turn_shift is None:
            self._turn_shift = compute_centering_shift(self._robot, observation.state)
        shift = self._turn_shift
        state = (observation.state + shift)[self._to_policy_order]
        history = observation.state_history
        if history is not None:
            history = (history + shift)[:, self._to_policy_order]
        get_earlier_images = observation.get_earlier_images
        observation = replace(
            observation,
            images=self._rename_images(observation.images),
            state=state,
            state_history=history,
            get_earlier_images=get_earlier_images and (lambda lag: self._rename_images(get_earlier_images(lag))),
        )
        chunk = self._policy.predict(observation)
        unfamiliarity = {self.cameras[name]: score for name, score in chunk.unfamiliarity.items()}
        return replace(chunk, positions=chunk.positions[:, self._to_robot_order] - shift, unfamiliarity=unfamiliarity)

    def _rename_images(self, images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: images[robot_name] for name, robot_name in self.cameras.items()}
