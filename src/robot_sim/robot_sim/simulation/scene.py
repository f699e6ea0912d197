"""The parts that every scene has: an actuated robot, a floor, light and cameras. Lengths are in meters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from policy_core.robot.loader import BUILTIN_CONFIG_DIRECTORY
from robot_sim.simulation.physics import mujoco

TIME_STEP = 0.002
IMAGE_WIDTH = 640
IMAGE_HEIGHT = 480
ARM_JOINT_COUNT = 6
ARM_SERVO_LAG = 0.02
"""Seconds by which the arm's servos lag a position target: their damping divided by their stiffness."""
BOX = mujoco.mjtGeom.mjGEOM_BOX
CAPSULE = mujoco.mjtGeom.mjGEOM_CAPSULE
SPHERE = mujoco.mjtGeom.mjGEOM_SPHERE

Vector = Sequence[float] | np.ndarray


class _Servo(NamedTuple):
    stiffness: float
    damping: float
    armature: float


_ARM_SERVO = _Servo(4e5, 4e5 * ARM_SERVO_LAG, 20)
_GRIPPER_SERVO = _Servo(30, 1, 0.005)
_FINGER_SERVO = _Servo(1.5, 0.06, 0.001)
_MAX_GRIPPER_TORQUE = 2.0
"""Newton meters: about 18 N per finger."""


def create_scene(robot_name: str, floor_height: float = 0.0) -> mujoco.MjSpec:
    """The robot's links collide with objects, but not with one another or the floor."""
    spec = mujoco.MjSpec.from_file(str(BUILTIN_CONFIG_DIRECTORY / "urdf" / f"{robot_name}.urdf"))
    spec.compiler.fusestatic = False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    spec.option.timestep = TIME_STEP
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    _configure_links(spec)
    _add_actuators(spec)
    spec.worldbody.add_light(pos=(1.5, -1, 3), dir=(-0.2, 0.4, -1), castshadow=False, diffuse=(0.45,) * 3)
    floor_position = 0, 0, floor_height - 0.01
    spec.worldbody.add_geom(type=BOX, size=(6, 6, 0.01), pos=floor_position, rgba=(0.5, 0.55, 0.6, 1), contype=0)
    spec.visual.headlight.ambient = (0.35,) * 3
    spec.visual.headlight.diffuse = (0.3,) * 3
    spec.visual.global_.offwidth = IMAGE_WIDTH
    spec.visual.global_.offheight = IMAGE_HEIGHT
    spec.visual.quality.offsamples = 0
    spec.visual.quality.shadowsize = 0
    spec.visual.quality.numslices = 12
    spec.visual.quality.numstacks = 6
    spec.visual.map.znear = 0.01
    spec.stat.extent = 2.0
    return spec


def _configure_links(spec: mujoco.MjSpec) -> None:
    for body in spec.bodies[1:]:
        body.gravcomp = 1
        for geom in body.geoms:
            geom.contype = 0
            geom.rgba = (0.85, 0.86, 0.88, 1) if body.name.startswith("link") else (0.22, 0.23, 0.26, 1)
            if body.name.startswith("finger"):
                geom.type = CAPSULE
                geom.condim = 4


def _add_actuators(spec: mujoco.MjSpec) -> None:
    """A stiff servo for every arm joint, and for fingers their driver's proportional control.

    A URDF's mimic joint has no actuator: an equality constraint couples it to a gripper's drive joint.
    """
    drive_joints = {equality.name1: equality.name2 for equality in spec.equalities}
    for equality in spec.equalities:
        equality.solref = 0.005, 1
    end_effector_servo = _GRIPPER_SERVO if drive_joints else _FINGER_SERVO
    for index, joint in enumerate(spec.joints):
        servo = _ARM_SERVO if index < ARM_JOINT_COUNT else end_effector_servo
        joint.armature = servo.armature
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        if joint.name in drive_joints:
            continue
        actuator = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.set_to_position(kp=servo.stiffness, kv=servo.damping)
        if joint.name in drive_joints.values():
            actuator.forcerange = -_MAX_GRIPPER_TORQUE, _MAX_GRIPPER_TORQUE


def add_camera(
    parent: mujoco.MjsBody, name: str, position: Vector, target: Vector, field_of_view: float, up: Vector = (0, 0, 1)
) -> None:
    """`position`, `target` and `up` are in the frame of `parent`. `field_of_view` is vertical, in degrees."""
    z_axis = np.subtract(position, target)
    x_axis = np.cross(up, z_axis)
    camera = parent.add_camera(name=name, pos=position, fovy=field_of_view)
    camera.alt.type = mujoco.mjtOrientation.mjORIENTATION_XYAXES
    camera.alt.xyaxes = np.concatenate([x_axis, np.cross(z_axis, x_axis)])
