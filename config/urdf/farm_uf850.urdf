<?xml version="1.0"?>
<!-- The UF850 and its gripper in primitive shapes. Joint origins, axes and travel are the manufacturer's figures;
     shapes and masses are approximations. The tool point is 0.172 along the z axis of link_6. -->
<robot name="farm_uf850">
  <material name="paint"><color rgba="0.85 0.86 0.88 1"/></material>
  <material name="dark"><color rgba="0.22 0.23 0.26 1"/></material>
  <link name="base_link">
    <inertial><origin xyz="0 0 0.1"/><mass value="3"/><inertia ixx="0.015" iyy="0.015" izz="0.015" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.11" rpy="0 0 0"/><geometry><cylinder radius="0.08" length="0.22"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.11" rpy="0 0 0"/><geometry><cylinder radius="0.08" length="0.22"/></geometry></collision>
  </link>
  <joint name="joint1" type="revolute">
    <parent link="base_link"/><child link="link_1"/><origin xyz="0 0 0.364" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283" upper="6.283" velocity="2.14" effort="200"/>
  </joint>
  <link name="link_1">
    <inertial><origin xyz="0 0 -0.04"/><mass value="3"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 -0.042" rpy="0 0 0"/><geometry><cylinder radius="0.07" length="0.204"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 -0.042" rpy="0 0 0"/><geometry><cylinder radius="0.07" length="0.204"/></geometry></collision>
  </link>
  <joint name="joint2" type="revolute">
    <parent link="link_1"/><child link="link_2"/><origin xyz="0 0 0" rpy="1.5708 -1.5708 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.3038" upper="2.3038" velocity="2.14" effort="200"/>
  </joint>
  <link name="link_2">
    <inertial><origin xyz="0.195 0 0"/><mass value="5"/><inertia ixx="0.06" iyy="0.06" izz="0.06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.195 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.05" length="0.39"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.195 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.05" length="0.39"/></geometry></collision>
    <visual><origin xyz="0.39 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.055" length="0.12"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.39 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.055" length="0.12"/></geometry></collision>
  </link>
  <joint name="joint3" type="revolute">
    <parent link="link_2"/><child link="link_3"/><origin xyz="0.39 0 0" rpy="-3.1416 0 -1.5708"/>
    <axis xyz="0 0 1"/><limit lower="-4.2237" upper="0.0611" velocity="2.14" effort="90"/>
  </joint>
  <link name="link_3">
    <inertial><origin xyz="0.12 0.1 0"/><mass value="3"/><inertia ixx="0.02" iyy="0.02" izz="0.02" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.075 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.045" length="0.15"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.075 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.045" length="0.15"/></geometry></collision>
    <visual><origin xyz="0.15 0.0775 0" rpy="-1.5708 0 0"/><geometry><cylinder radius="0.045" length="0.245"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.15 0.0775 0" rpy="-1.5708 0 0"/><geometry><cylinder radius="0.045" length="0.245"/></geometry></collision>
  </link>
  <joint name="joint4" type="revolute">
    <parent link="link_3"/><child link="link_4"/><origin xyz="0.15 0.426 0" rpy="-1.5708 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283" upper="6.283" velocity="2.14" effort="68"/>
  </joint>
  <link name="link_4">
    <inertial><origin xyz="0 0 -0.11"/><mass value="2"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 -0.113" rpy="0 0 0"/><geometry><cylinder radius="0.038" length="0.226"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 -0.113" rpy="0 0 0"/><geometry><cylinder radius="0.038" length="0.226"/></geometry></collision>
  </link>
  <joint name="joint5" type="revolute">
    <parent link="link_4"/><child link="link_5"/><origin xyz="0 0 0" rpy="-1.5708 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.1642" upper="2.1642" velocity="2.14" effort="19"/>
  </joint>
  <link name="link_5">
    <inertial><origin xyz="0 -0.02 0"/><mass value="1.3"/><inertia ixx="0.002" iyy="0.002" izz="0.002" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.0125 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.042" length="0.115"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 -0.0125 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.042" length="0.115"/></geometry></collision>
  </link>
  <joint name="joint6" type="revolute">
    <parent link="link_5"/><child link="link_6"/><origin xyz="0 -0.09 0" rpy="1.5708 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283" upper="6.283" velocity="2.14" effort="19"/>
  </joint>
  <link name="link_6">
    <inertial><origin xyz="0 0 0.03"/><mass value="1"/><inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.04" length="0.04"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.04" length="0.04"/></geometry></collision>
    <visual><origin xyz="0 0 0.045" rpy="0 0 0"/><geometry><box size="0.06 0.09 0.05"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 0.045" rpy="0 0 0"/><geometry><box size="0.06 0.09 0.05"/></geometry></collision>
  </link>
  <joint name="drive_joint" type="revolute">
    <parent link="link_6"/><child link="left_knuckle"/><origin xyz="0 0.035 0.059098" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="0" upper="0.85" velocity="2" effort="50"/>
  </joint>
  <link name="left_knuckle">
    <inertial><origin xyz="0 0.018 0.021"/><mass value="0.04"/><inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0.0177 0.021" rpy="-0.7008 0 0"/><geometry><box size="0.016 0.008 0.055"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0.0177 0.021" rpy="-0.7008 0 0"/><geometry><box size="0.016 0.008 0.055"/></geometry></collision>
  </link>
  <joint name="left_finger_joint" type="revolute">
    <parent link="left_knuckle"/><child link="left_finger"/><origin xyz="0 0.035465 0.042039" rpy="0 0 0"/>
    <axis xyz="-1 0 0"/><limit lower="0" upper="0.85" velocity="2" effort="50"/><mimic joint="drive_joint"/>
  </joint>
  <link name="left_finger">
    <inertial><origin xyz="0 -0.016 0.03"/><mass value="0.05"/><inertia ixx="2e-05" iyy="2e-05" izz="2e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.0115 0.01" rpy="0.855 0 0"/><geometry><box size="0.016 0.008 0.03"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 -0.0115 0.01" rpy="0.855 0 0"/><geometry><box size="0.016 0.008 0.03"/></geometry></collision>
    <visual><origin xyz="0 -0.0228 0.043" rpy="0 0 0"/><geometry><box size="0.028 0.008 0.046"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 -0.0228 0.043" rpy="0 0 0"/><geometry><box size="0.028 0.008 0.046"/></geometry></collision>
  </link>
  <joint name="right_outer_knuckle_joint" type="revolute">
    <parent link="link_6"/><child link="right_knuckle"/><origin xyz="0 -0.035 0.059098" rpy="0 0 0"/>
    <axis xyz="-1 0 0"/><limit lower="0" upper="0.85" velocity="2" effort="50"/><mimic joint="drive_joint"/>
  </joint>
  <link name="right_knuckle">
    <inertial><origin xyz="0 -0.018 0.021"/><mass value="0.04"/><inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.0177 0.021" rpy="0.7008 0 0"/><geometry><box size="0.016 0.008 0.055"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 -0.0177 0.021" rpy="0.7008 0 0"/><geometry><box size="0.016 0.008 0.055"/></geometry></collision>
  </link>
  <joint name="right_finger_joint" type="revolute">
    <parent link="right_knuckle"/><child link="right_finger"/><origin xyz="0 -0.035465 0.042039" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="0" upper="0.85" velocity="2" effort="50"/><mimic joint="drive_joint"/>
  </joint>
  <link name="right_finger">
    <inertial><origin xyz="0 0.016 0.03"/><mass value="0.05"/><inertia ixx="2e-05" iyy="2e-05" izz="2e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0.0115 0.01" rpy="-0.855 0 0"/><geometry><box size="0.016 0.008 0.03"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0.0115 0.01" rpy="-0.855 0 0"/><geometry><box size="0.016 0.008 0.03"/></geometry></collision>
    <visual><origin xyz="0 0.0228 0.043" rpy="0 0 0"/><geometry><box size="0.028 0.008 0.046"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0.0228 0.043" rpy="0 0 0"/><geometry><box size="0.028 0.008 0.046"/></geometry></collision>
  </link>
</robot>
