# The IRIS cinema arm. Radians and seconds; docs/robot-file.md has every key.
# The figures come from the rig's own code and have not been checked on hardware.
# Its driver is ROS 1, so live use needs a bridge or a port.
name: iris
fps: 30

groups:
  arm:
    state: {topic: /joint_states_calibrated}
    # The driver goes limp after 5 s of silence, so the positions are held after a stop, and after the launch ends.
    command: {topic: /joint_commands_calibrated, type: joint_state, after_stop: hold}
    # Velocities are the driver's caps. Acceleration and jerk are our choice.
    # sim_home is where the simulated task starts. For smoother/home on a real arm, add your own home.
    joints:
      joint_1: {position: [-2.967, 2.967], velocity: 0.6, acceleration: 2, jerk: 20, sim_home: 0}
      joint_2: {position: [-2.967, 2.967], velocity: 0.6, acceleration: 2, jerk: 20, sim_home: 0.6}
      joint_3: {position: [-2.617, 2.617], velocity: 0.6, acceleration: 2, jerk: 20, sim_home: 1.7}
      joint_4: {position: [-3.141, 3.141], velocity: 0.8, acceleration: 3, jerk: 30, sim_home: 0.1}
      joint_5: {position: [-1.745, 1.745], velocity: 1.0, acceleration: 3, jerk: 30, sim_home: -0.8}
      joint_6: {position: [-6.283, 6.283], velocity: 1.0, acceleration: 3, jerk: 30, sim_home: 0}

cameras:
  # The ROS 2 RealSense driver's default is /camera/camera/color/image_raw.
  # To keep depth in datasets, add: depth: /camera/depth/image_rect_raw
  wrist: {topic: /camera/color/image_raw}

policy: {folder: models/iris, max_rate: 15}

monitor: {urdf: urdf/iris.urdf}
