"""The smoother's state machine on a simulated clock, without ROS."""

import numpy as np

import fixtures
from fixtures import JOINTS, SECOND, T0
from policy_core.chunk import Chunk
from trajectory_smoother.state_machine import Smoother, SmootherState

TIMES = np.arange(24) / 20


class SmootherHarness:
    """A robot that follows its commands exactly, at 100 Hz. `changes` are those of `fixtures.create_robot`."""

    def __init__(self, namespace="", sources=None, has_policy=True, **changes):
        self.smoother = Smoother(fixtures.create_robot(**changes), namespace, sources, has_policy)
        self.now = T0
        self.positions = np.full(3, 0.2)
        self.arm_joint_names = ["shoulder", "elbow"]
        self.is_blocked = False
        self.commanded_positions = []
        self.commands = {"arm": [], "hand": []}
        self.report_state()

    @property
    def elapsed(self):
        """Seconds on the simulated clock."""
        return (self.now - T0) / SECOND

    def report_state(self):
        positions = dict(zip(JOINTS, self.positions, strict=True))
        for group, names in ("arm", self.arm_joint_names), ("hand", ["grip"]):
            values = [positions.get(name, 5) for name in names]
            self.smoother.joints.update_state(self.smoother.joints.topics[group], names, values, self.now, self.now)

    def filter_states(self, measure):
        """From now on, report `measure(commanded positions)` instead of the commanded positions."""
        report_state = self.report_state

        def report_measured_state():
            commanded_positions = self.positions
            self.positions = measure(commanded_positions)
            report_state()
            self.positions = commanded_positions

        self.report_state = report_measured_state

    def create_ramp(self, latency=0.0, offset=0.0):
        """A chunk at 0.4 rad/s, whose observation is `latency` seconds old."""
        positions = 0.2 + 0.4 * (self.elapsed - latency + TIMES) + offset
        return Chunk(self.now - round(latency * SECOND), TIMES, np.outer(positions, np.ones(3)))

    def run_for(self, duration, create_chunk=None):
        """With `create_chunk`, the policy sends its result ten times per second."""
        robot = self.smoother.robot
        for tick in range(round(duration * 100)):
            self.now += SECOND // 100
            self.report_state()
            if create_chunk and tick % 10 == 0:
                self.smoother.receive_chunk(JOINTS, create_chunk(), self.now)
            if setpoints_by_group := self.smoother.compute_setpoints(self.now):
                command = self.positions.copy()
                for name, setpoints in setpoints_by_group.items():
                    command[robot.columns[name]] = setpoints.positions[0] * robot.groups[name].command.factor
                    self.commands[name].append(setpoints)
                self.commanded_positions.append(command)
                self.positions = self.positions if self.is_blocked else command.copy()
        return self

    def enter_state(self, state=SmootherState.ARMED):
        """Return the code and subject of every condition that prevents `state`."""
        return fixtures.get_codes(self.smoother.enter_state(state, self.now))

    def start_moving(self, latency=0.0):
        assert self.enter_state() == []
        return self.run_for(1, lambda: self.create_ramp(latency))

    def assert_stopped(self, code, text=""):
        self.run_for(1)
        command_count = len(self.commanded_positions)
        self.run_for(1, lambda: Chunk(self.now, TIMES, np.tile(self.positions + 0.1, (24, 1))))
        assert self.smoother.state is SmootherState.FAULT and self.smoother.fault.code == code
        assert text in self.smoother.fault.message
        assert len(self.commanded_positions) == command_count, "the smoother resumed without being armed"
        self.assert_within_limits()

    def assert_within_limits(self):
        path = np.array(self.commanded_positions + self.commanded_positions[-1:] * 3)
        for order, limit in enumerate([1, 4, 40], 1):
            assert np.abs(np.diff(path, order, axis=0)).max() * 100**order <= limit * 1.001
