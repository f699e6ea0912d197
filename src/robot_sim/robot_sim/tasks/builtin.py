"""Implements the task extension point for the built-in MuJoCo tasks."""

from policy_core.chunk import Policy
from policy_core.robot.loader import load_robot
from policy_core.robot.schema import RobotConfig
from robot_sim.simulation.simulation import Simulation
from robot_sim.simulation.task import MujocoTask
from robot_sim.tasks.expert import Expert
from robot_sim.tasks.interface import RolloutOptions, create_task
from robot_sim.tasks.lockstep import LockstepEnvironment


class BuiltinTask(MujocoTask):
    robot_name: str

    @classmethod
    def supports_robot(cls, robot: RobotConfig) -> bool:
        return set(robot.cameras) == set(cls.cameras) and robot.joint_names == load_robot(cls.robot_name).joint_names

    def create_env(self, robot: RobotConfig, options: RolloutOptions) -> LockstepEnvironment:
        return LockstepEnvironment(Simulation(robot, self), options)

    def create_expert(self, env: LockstepEnvironment) -> Policy:
        return Expert(env.simulation)


def create_builtin_task(robot: RobotConfig) -> BuiltinTask:
    task = create_task(robot)
    assert isinstance(task, BuiltinTask)
    return task
