rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 3790000000
  files:
  - duration:
      nanoseconds: 3790000000
    message_count: 1750
    path: seed_0003.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000
  message_count: 1750
  relative_file_paths:
  - seed_0003.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 2
    topic_metadata:
      name: /sim/episode
      offered_qos_profiles: []
      serialization_format: cdr
      type: std_msgs/msg/String
      type_description_hash: 
        RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
  - message_count: 114
    topic_metadata:
      name: /sim/system_left/zivid_rgb/compressed
      offered_qos_profiles: []
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
  - message_count: 114
    topic_metadata:
      name: /sim/system_left/d405_rgb/compressed
      offered_qos_profiles: []
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
  - message_count: 380
    topic_metadata:
      name: /sim/joint_states
      offered_qos_profiles: []
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
  - message_count: 380
    topic_metadata:
      name: /sim/joint_trajectory_controller/joint_trajectory
      offered_qos_profiles: []
      serialization_format: cdr
      type: trajectory_msgs/msg/JointTrajectory
      type_description_hash: 
        RIHS01_179b33eba59d676f6d967ac71fe35e7ca2f64b2f3928f4a018cec115e213796e
  - message_count: 380
    topic_metadata:
      name: /sim/dg5f_left/joint_states
      offered_qos_profiles: []
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
  - message_count: 380
    topic_metadata:
      name: /sim/dg5f_left/dg5f_left_controller/joint_trajectory
      offered_qos_profiles: []
      serialization_format: cdr
      type: trajectory_msgs/msg/JointTrajectory
      type_description_hash: 
        RIHS01_179b33eba59d676f6d967ac71fe35e7ca2f64b2f3928f4a018cec115e213796e
  version: 9
