# Hyundai HDR35_20 arm with a Tesollo DG5F left hand. Radians and seconds; docs/robot-file.md has every key.
# The figures come from the makers' ROS 2 packages and have not been checked on hardware.
# Each group has the manufacturer's ros2_control driver and, as an alternative, that of the published rig.
name: hyundai_left
fps: 30

groups:
  arm:
    state: {topic: /joint_states}
    command: {topic: /joint_trajectory_controller/joint_trajectory, type: joint_trajectory}
    # The rig's driver reads targets by index, so the joints must stay in this order. It follows them 0.2 s late.
    alternatives:
      - state: {topic: /system_left/joint_states, unit: deg}
        command: {topic: /robot/joint_target_deg, type: joint_state, unit: deg, delay: 0.2}
    max_jump: 0.3
    max_tracking_error: 0.15
    # Velocity and acceleration are within the 20% of the hardware's maxima that the maker advises.
    # No jerk limit is published: ours reaches full acceleration in 0.1 s.
    # sim_home is where the simulated task starts. For smoother/home on a real arm, add your own home.
    joints:
      j1: {position: [-3.141, 3.141], velocity: 0.62, acceleration: 0.89, jerk: 8.9, sim_home: 0}
      j2: {position: [-0.785, 3.141], velocity: 0.62, acceleration: 0.66, jerk: 6.6, sim_home: 1.5}
      j3: {position: [-1.396, 3.141], velocity: 0.66, acceleration: 1.65, jerk: 16.5, sim_home: -1}
      j4: {position: [-6.283, 6.283], velocity: 1.08, acceleration: 3.6, jerk: 36, sim_home: 0.1}
      j5: {position: [-2.181, 2.181], velocity: 1.08, acceleration: 3.09, jerk: 30.9, sim_home: 0.9}
      j6: {position: [-6.283, 6.283], velocity: 1.46, acceleration: 5.86, jerk: 58.6, sim_home: 0}

  hand:
    state: {topic: /dg5f_left/joint_states}
    command: {topic: /dg5f_left/dg5f_left_controller/joint_trajectory, type: joint_trajectory}
    alternatives:
      - state: {topic: /dg5f_left/joint_states}
        command: {topic: /dg5f_left/lj_dg_pospid/reference, type: multi_dof}
    # The fingers get their grip force from targets beyond what they touch. So the bending joints may be
    # commanded past their travel, and may lag far behind. Acceleration and jerk are our choice.
    max_jump: 1.6
    max_tracking_error: 1.6
    joints:
      lj_dg_1_1: {position: [-0.89, 0.383], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_1_2: {position: [0, 3.141], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_1_3: {position: [-2.8, 1.57], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_1_4: {position: [-2.8, 1.57], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_2_1: {position: [-0.61, 0.418], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_2_2: {position: [0, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_2_3: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_2_4: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_3_1: {position: [-0.61, 0.61], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_3_2: {position: [0, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_3_3: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_3_4: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_4_1: {position: [-0.418, 0.61], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_4_2: {position: [0, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_4_3: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_4_4: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_5_1: {position: [-1.047, 0.4], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_5_2: {position: [-0.61, 0.418], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_5_3: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}
      lj_dg_5_4: {position: [-1.57, 2.8], velocity: 3.14, acceleration: 20, jerk: 400}

cameras:
  front: {topic: /system_left/zivid_rgb, alias: front_rgb}
  wrist: {topic: /system_left/d405_rgb, alias: wrist_rgb}

timeouts: {joint_state: 0.25, camera: 0.5, chunk: 0.5}

smoother: {rate: 100, smoothing: 0.03, ensemble_decay: 0.1}

policy: {folder: models/hyundai_left}

monitor: {urdf: urdf/hyundai_left.urdf, tool: palm}
