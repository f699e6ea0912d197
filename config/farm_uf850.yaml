# UFACTORY UF850 with its gripper. Radians and seconds; docs/robot-file.md has every key.
# The figures come from the manufacturer's ROS 2 packages and have not been checked on hardware.
name: farm_uf850
fps: 30

groups:
  arm:
    # The driver's own topic. It runs at 100 Hz if the driver is launched with report_type:=dev, and otherwise at 5 Hz.
    state: {topic: /ufactory/joint_states}
    command: {topic: /uf850_traj_controller/joint_trajectory, type: joint_trajectory}
    # Only without that topic: the manufacturer's /joint_states is a restamped 10 Hz relay, which hides a dead driver.
    alternatives:
      - state: {topic: /joint_states}
        command: {topic: /uf850_traj_controller/joint_trajectory, type: joint_trajectory}
    # The wrist has the manufacturer's MoveIt limits, and the heavy joints half of them.
    # No jerk limit is published: ours reaches full acceleration in 0.1 s.
    # sim_home is where the simulated task starts. For smoother/home on a real arm, add your own home.
    joints:
      joint1: {position: [-6.283, 6.283], velocity: 1.07, acceleration: 5, jerk: 50, sim_home: 0}
      joint2: {position: [-2.3038, 2.3038], velocity: 1.07, acceleration: 5, jerk: 50, sim_home: -0.3}
      joint3: {position: [-4.2237, 0.0611], velocity: 1.07, acceleration: 5, jerk: 50, sim_home: -0.8}
      joint4: {position: [-6.283, 6.283], velocity: 2.14, acceleration: 10, jerk: 100, sim_home: 0}
      joint5: {position: [-2.1642, 2.1642], velocity: 2.14, acceleration: 10, jerk: 100, sim_home: -0.6}
      joint6: {position: [-6.283, 6.283], velocity: 2.14, acceleration: 10, jerk: 100, sim_home: 0}

  gripper:
    # 0 is open and 1 is closed, as in FARM's datasets. The driver's drive_joint runs from 0 to 0.85.
    # The driver reports the gripper only while it moves. The manufacturer's joint_state_publisher repeats it on /joint_states.
    state: {topic: /joint_states, scale: 0.85}
    command: {topic: /xarm_gripper/gripper_action, type: gripper_action, scale: 0.85}
    joints:
      drive_joint: {position: [0, 1], velocity: 2.3, acceleration: 30, jerk: 600}

cameras:
  # Two RealSense drivers, with camera_name:=base and camera_name:=wrist.
  base: {topic: /camera/base/color/image_raw}
  wrist: {topic: /camera/wrist/color/image_raw}

# Two periods of the 5 Hz report.
timeouts: {joint_state: 0.4}

policy: {folder: models/farm_uf850}

monitor: {urdf: urdf/farm_uf850.urdf}
