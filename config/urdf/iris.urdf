<?xml version="1.0"?>
<!-- The IRIS cinema arm in primitive shapes. Joint origins, axes and travel are its makers' figures;
     shapes and masses are approximations. The camera looks along the z axis of link_6. -->
<robot name="iris">
  <material name="paint"><color rgba="0.85 0.86 0.88 1"/></material>
  <material name="dark"><color rgba="0.22 0.23 0.26 1"/></material>
  <link name="base_link">
    <inertial><origin xyz="0 0 0.12435"/><mass value="3"/><inertia ixx="0.015" iyy="0.015" izz="0.015" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.12435" rpy="0 0 0"/><geometry><cylinder radius="0.06" length="0.2487"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.12435" rpy="0 0 0"/><geometry><cylinder radius="0.06" length="0.2487"/></geometry></collision>
  </link>
  <joint name="joint_1" type="revolute">
    <parent link="base_link"/><child link="link_1"/><origin xyz="0 0 0.2487" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.9671" upper="2.9671" velocity="0.6" effort="20"/>
  </joint>
  <link name="link_1">
    <inertial><origin xyz="0.0109 0 0.0295"/><mass value="1"/><inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.0109 0 0.0295" rpy="0 0.353933 0"/><geometry><cylinder radius="0.045" length="0.0629"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.0109 0 0.0295" rpy="0 0.353933 0"/><geometry><cylinder radius="0.045" length="0.0629"/></geometry></collision>
  </link>
  <joint name="joint_2" type="revolute">
    <parent link="link_1"/><child link="link_2"/><origin xyz="0.0218 0 0.059" rpy="3.14159 -1.5708 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.9671" upper="2.9671" velocity="0.6" effort="20"/>
  </joint>
  <link name="link_2">
    <inertial><origin xyz="0.149887 0 -0.0109"/><mass value="1"/><inertia ixx="0.0075" iyy="0.0075" izz="0.0075" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.149887 0 -0.0109" rpy="3.14159 1.4982 3.14159"/><geometry><cylinder radius="0.03" length="0.3006"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.149887 0 -0.0109" rpy="3.14159 1.4982 3.14159"/><geometry><cylinder radius="0.03" length="0.3006"/></geometry></collision>
  </link>
  <joint name="joint_3" type="revolute">
    <parent link="link_2"/><child link="link_3"/><origin xyz="0.299774 0 -0.0218" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.6180" upper="2.6180" velocity="0.6" effort="20"/>
  </joint>
  <link name="link_3">
    <inertial><origin xyz="0.01 0 0"/><mass value="0.5"/><inertia ixx="0.00031" iyy="0.00031" izz="0.00031" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.01 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.035" length="0.02"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.01 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.035" length="0.02"/></geometry></collision>
  </link>
  <joint name="joint_4" type="revolute">
    <parent link="link_3"/><child link="link_4"/><origin xyz="0.02 0 0" rpy="0 1.5708 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.1416" upper="3.1416" velocity="0.8" effort="20"/>
  </joint>
  <link name="link_4">
    <inertial><origin xyz="0 0 0.1575"/><mass value="0.6"/><inertia ixx="0.005" iyy="0.005" izz="0.005" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.1575" rpy="0 0 0"/><geometry><cylinder radius="0.022" length="0.315"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 0.1575" rpy="0 0 0"/><geometry><cylinder radius="0.022" length="0.315"/></geometry></collision>
  </link>
  <joint name="joint_5" type="revolute">
    <parent link="link_4"/><child link="link_5"/><origin xyz="0 0 0.315" rpy="0 -1.5708 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.7453" upper="1.7453" velocity="1" effort="20"/>
  </joint>
  <link name="link_5">
    <inertial><origin xyz="0.021412 0 0"/><mass value="0.3"/><inertia ixx="9.4e-05" iyy="9.4e-05" izz="9.4e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.021412 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.025" length="0.04282"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.021412 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.025" length="0.04282"/></geometry></collision>
  </link>
  <joint name="joint_6" type="revolute">
    <parent link="link_5"/><child link="link_6"/><origin xyz="0.042824 0 0" rpy="3.14159 -1.5708 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.2832" upper="6.2832" velocity="1" effort="20"/>
  </joint>
  <link name="link_6">
    <inertial><origin xyz="0 0 0.015"/><mass value="0.2"/><inertia ixx="9e-05" iyy="9e-05" izz="9e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.015" rpy="0 0 0"/><geometry><cylinder radius="0.03" length="0.03"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.015" rpy="0 0 0"/><geometry><cylinder radius="0.03" length="0.03"/></geometry></collision>
  </link>
</robot>
