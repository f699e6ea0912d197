"""The simulator as a node: the real drivers' topics and types, always under /sim, in real time."""

import functools
import threading
from contextlib import closing
from typing import Any

from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Bool, Float64MultiArray
from std_srvs.srv import Trigger

from policy_core.commands.setpoints import Setpoints
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import SIM_NAMESPACE, JointGroupConfig, get_driver_topic
from policy_core.stamps import SECOND
from policy_ros import qos
from policy_ros.diagnostics import NodeStatus
from policy_ros.messages import create_header, create_image_message, create_joint_state_message, import_message_type
from policy_ros.robot_node import RobotNode, run_node
from robot_sim.nodes.controller_client import ControllerClient
from robot_sim.nodes.gripper_server import create_gripper_server
from robot_sim.ros2_control import get_trajectory_groups
from robot_sim.simulation.cameras import CameraRenderer
from robot_sim.simulation.simulation import CONTROL_PERIOD, Simulation
from robot_sim.tasks.builtin import create_builtin_task

_MAX_LAG = 20 * CONTROL_PERIOD
"""Physics skips the time by which it lags the clock beyond this."""

_get_sim_topic = functools.partial(get_driver_topic, namespace=SIM_NAMESPACE)


class SimulatorNode(RobotNode):
    def __init__(self) -> None:
        super().__init__("simulator", "simulator")
        uses_ros2_control = self.declare_read_only_parameter("ros2_control", False, "Follow ros2_control's controllers")
        self._seed = self.declare_read_only_parameter("seed", 200_000, "Of the first scene. A reset increments it")
        # Rendering is in software, so by default it is no more frequent than inference.
        default_rate = float(min(self.robot.fps, self.robot.policy.max_rate))
        self._camera_rate = self.declare_read_only_parameter("camera_rate", default_rate, "Frames per second")
        groups = get_trajectory_groups(self.robot) if uses_ros2_control else {}
        self._controller_clients = {name: ControllerClient(self, group) for name, group in groups.items()}
        outputs = {name: client.output for name, client in self._controller_clients.items()}
        self._simulation = Simulation(self.robot, create_builtin_task(self.robot), outputs)
        self._error = ""
        self._state_publishers = {}
        for name, group in self.robot.groups.items():
            self._state_publishers[name] = self.create_publisher(JointState, _get_sim_topic(group.state.topic), 10)
            if name not in self._controller_clients:
                self._create_driver(name, group)
        self._image_publishers = {
            name: self.create_publisher(Image, _get_sim_topic(camera.topic), qos.RELIABLE_LATEST)
            for name, camera in self.robot.cameras.items()
        }
        self._scene_publisher = self.create_publisher(Float64MultiArray, _get_sim_topic("scene"), 10)
        self._success_publisher = self.create_publisher(Bool, _get_sim_topic("success"), qos.LATCHED)
        self._goal_publisher = self.create_publisher(Image, _get_sim_topic("policy/goal_image"), qos.LATCHED)
        self.create_service(Trigger, _get_sim_topic("reset"), self._on_reset)
        self._reset_scene()
        self._physics_time = self.get_time()
        self._snapshot = self._physics_time, self._simulation.data.qpos.copy()
        self.create_timer(CONTROL_PERIOD / SECOND, self._step_physics)
        self._shutdown_event = threading.Event()
        self._render_thread = threading.Thread(target=self._run_render_loop, daemon=True)
        self._render_thread.start()

    def get_status(self) -> NodeStatus:
        return NodeStatus("error", self._error) if self._error else NodeStatus("running", "simulating")

    def poll_shutdown(self) -> bool:
        self._shutdown_event.set()
        self._render_thread.join()
        return True

    def _reset_scene(self) -> None:
        self._simulation.reset(self._seed)
        for name, client in self._controller_clients.items():
            client.reset(self._simulation.joint_positions[self.robot.columns[name]])
        self.metrics["seed"] = self._seed
        self._error = ""
        self._success_publisher.publish(Bool(data=False))

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._seed += 1
        self._reset_scene()
        response.success = True
        response.message = f"seed {self._seed}"
        return response

    def _create_driver(self, name: str, group: JointGroupConfig) -> None:
        def on_goal(position: float) -> float | None:
            """The result is immediate, while the gripper is still moving."""
            is_accepted = self._send_command(name, Setpoints.from_positions(list(group.joints), 0, [position]))
            return float(self._simulation.get_driver_positions(name)[0]) if is_accepted else None

        def on_message(message: Any) -> None:
            self._send_command(name, group.command.interface.decode_message(message, list(group.joints)))

        topic = _get_sim_topic(group.command.topic)
        if group.command.is_action:
            create_gripper_server(self, group, topic, on_goal)
        else:
            self.create_subscription(
                import_message_type(group.command.message_type), topic, on_message, qos.RELIABLE_LATEST
            )

    def _send_command(self, name: str, setpoints: Setpoints) -> bool:
        try:
            self._simulation.send_command(name, setpoints, self._physics_time)
        except UnderstudyError as error:
            self._error = f"the {name} controller rejected a command: {error}"
            return False
        return True

    def _step_physics(self) -> None:
        simulation = self._simulation
        # Physics waits for the controllers' output, so joint states are published only while they are active.
        now = min([self.get_time(), *(client.output.end_time for client in self._controller_clients.values())])
        if not now and self._controller_clients:
            return
        had_succeeded = simulation.has_succeeded
        self._physics_time = min(max(self._physics_time, now - _MAX_LAG), now)
        while self._physics_time + CONTROL_PERIOD <= now:
            simulation.step(self._physics_time)
            self._physics_time += CONTROL_PERIOD
        if self._physics_time == self._snapshot[0]:
            return
        self._snapshot = self._physics_time, simulation.data.qpos.copy()
        for name, group in self.robot.groups.items():
            positions = simulation.get_driver_positions(name)
            self._state_publishers[name].publish(
                create_joint_state_message(list(group.joints), self._physics_time, positions)
            )
        if simulation.has_succeeded and not had_succeeded:
            self._success_publisher.publish(Bool(data=True))

    def _run_render_loop(self) -> None:
        task = self._simulation.task
        period = round(SECOND / self._camera_rate)
        next_render_time = self.get_time()
        published_goal_qpos = None
        rendered_stamp = None
        with closing(CameraRenderer(task.model)) as renderer:
            while not self._shutdown_event.wait(min(max(next_render_time - self.get_time(), 0), period) / SECOND):
                next_render_time = max(next_render_time + period, self.get_time())
                stamp, qpos = self._snapshot
                if stamp == rendered_stamp:  # physics is waiting for the controllers
                    continue
                rendered_stamp = stamp
                if (goal_qpos := task.goal_qpos) is not None and goal_qpos is not published_goal_qpos:
                    published_goal_qpos = goal_qpos
                    goal_image = renderer.render(goal_qpos, task.cameras)[task.cameras[0]]
                    self._goal_publisher.publish(create_image_message(goal_image, create_header(stamp)))
                for name, image in renderer.render(qpos, self._image_publishers).items():
                    self._image_publishers[name].publish(create_image_message(image, create_header(stamp, name)))
                self._scene_publisher.publish(Float64MultiArray(data=[stamp / SECOND, *qpos.tolist()]))


def main() -> None:
    run_node(SimulatorNode)
