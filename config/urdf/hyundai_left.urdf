<?xml version="1.0"?>
<!-- HDR35_20 arm and DG5F left hand in primitive shapes. Joint origins, axes and travel are the makers' figures;
     shapes, masses and the hand's mounting are approximations. -->
<robot name="hyundai_left">
  <material name="paint"><color rgba="0.85 0.86 0.88 1"/></material>
  <material name="dark"><color rgba="0.22 0.23 0.26 1"/></material>
  <link name="base_link">
    <inertial><origin xyz="0 0 0.1"/><mass value="120"/><inertia ixx="3.76" iyy="3.76" izz="3.76" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.1" rpy="0 0 0"/><geometry><cylinder radius="0.28" length="0.2"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.1" rpy="0 0 0"/><geometry><cylinder radius="0.28" length="0.2"/></geometry></collision>
  </link>
  <joint name="j1" type="revolute">
    <parent link="base_link"/><child link="link_1"/><origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.141" upper="3.141" velocity="3.141" effort="3079"/>
  </joint>
  <link name="link_1">
    <inertial><origin xyz="0.075 0 0.405"/><mass value="147"/><inertia ixx="2.35" iyy="2.35" izz="2.35" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.075 0 0.405" rpy="0 0.45066 0"/><geometry><cylinder radius="0.2" length="0.3444"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.075 0 0.405" rpy="0 0.45066 0"/><geometry><cylinder radius="0.2" length="0.3444"/></geometry></collision>
  </link>
  <joint name="j2" type="revolute">
    <parent link="link_1"/><child link="link_2"/><origin xyz="0.15 0.08 0.56" rpy="0 1.5708 -1.5708"/>
    <axis xyz="0 0 1"/><limit lower="-0.785" upper="3.141" velocity="3.141" effort="3170"/>
  </joint>
  <link name="link_2">
    <inertial><origin xyz="0 0.435 -0.02"/><mass value="69"/><inertia ixx="5.23" iyy="5.23" izz="5.23" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0.435 -0.02" rpy="0 1.6167 1.5708"/><geometry><cylinder radius="0.11" length="0.8709"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0.435 -0.02" rpy="0 1.6167 1.5708"/><geometry><cylinder radius="0.11" length="0.8709"/></geometry></collision>
  </link>
  <joint name="j3" type="revolute">
    <parent link="link_2"/><child link="link_3"/><origin xyz="0 0.87 -0.04" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.396" upper="3.141" velocity="3.316" effort="1507"/>
  </joint>
  <link name="link_3">
    <inertial><origin xyz="0.375 0.1475 0.1415"/><mass value="74"/><inertia ixx="5.37" iyy="5.37" izz="5.37" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.375 0.1475 0.1415" rpy="0 1.5708 0.064616"/><geometry><cylinder radius="0.09" length="0.8518"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.375 0.1475 0.1415" rpy="0 1.5708 0.064616"/><geometry><cylinder radius="0.09" length="0.8518"/></geometry></collision>
  </link>
  <joint name="j4" type="revolute">
    <parent link="link_3"/><child link="link_4"/><origin xyz="0.828 0.175 0.1415" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-6.283" upper="6.283" velocity="5.41" effort="259"/>
  </joint>
  <link name="link_4">
    <inertial><origin xyz="0.0975 0 0"/><mass value="20"/><inertia ixx="0.0761" iyy="0.0761" izz="0.0761" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.0975 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.07" length="0.195"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.0975 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.07" length="0.195"/></geometry></collision>
  </link>
  <joint name="j5" type="revolute">
    <parent link="link_4"/><child link="link_5"/><origin xyz="0.195 0 0.04" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.181" upper="2.181" velocity="5.41" effort="240"/>
  </joint>
  <link name="link_5">
    <inertial><origin xyz="0.06 0 -0.0375"/><mass value="11"/><inertia ixx="0.0158" iyy="0.0158" izz="0.0158" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.06 0 -0.0375" rpy="0 1.5708 0"/><geometry><cylinder radius="0.055" length="0.12"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0.06 0 -0.0375" rpy="0 1.5708 0"/><geometry><cylinder radius="0.055" length="0.12"/></geometry></collision>
  </link>
  <joint name="j6" type="revolute">
    <parent link="link_5"/><child link="link_6"/><origin xyz="0.175 0 -0.0375" rpy="-1.5708 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-6.283" upper="6.283" velocity="7.33" effort="216"/>
  </joint>
  <link name="link_6">
    <inertial><origin xyz="-0.015 0 0"/><mass value="0.8"/><inertia ixx="0.000512" iyy="0.000512" izz="0.000512" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.015 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.04" length="0.03"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="-0.015 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.04" length="0.03"/></geometry></collision>
  </link>
  <joint name="hand_mount" type="fixed">
    <parent link="link_6"/><child link="hand_base"/><origin xyz="0 0 0" rpy="0 1.5708 0"/>
  </joint>
  <link name="hand_base">
    <inertial><origin xyz="0 0 0.03"/><mass value="0.5"/><inertia ixx="0.000205" iyy="0.000205" izz="0.000205" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.03" rpy="0 0 0"/><geometry><cylinder radius="0.032" length="0.06"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.03" rpy="0 0 0"/><geometry><cylinder radius="0.032" length="0.06"/></geometry></collision>
  </link>
  <joint name="palm_mount" type="fixed">
    <parent link="hand_base"/><child link="palm"/><origin xyz="0 0 0.0738" rpy="0 0 0"/>
  </joint>
  <link name="palm">
    <inertial><origin xyz="-0.005 0.008 0.035"/><mass value="0.35"/><inertia ixx="0.000284" iyy="0.000284" izz="0.000284" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="-0.005 0.008 0.035"/><geometry><box size="0.04 0.09 0.085"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="-0.005 0.008 0.035"/><geometry><box size="0.04 0.09 0.085"/></geometry></collision>
  </link>
  <joint name="lj_dg_1_1" type="revolute">
    <parent link="palm"/><child link="finger_1_1"/><origin xyz="-0.0162 -0.019 0.0128" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.8901" upper="0.384" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_1_1">
    <inertial><origin xyz="0.020975 0 0"/><mass value="0.04"/><inertia ixx="7.04e-06" iyy="7.04e-06" izz="7.04e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.020975 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.01" length="0.04195"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0.020975 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.01" length="0.04195"/></geometry></collision>
  </link>
  <joint name="lj_dg_1_2" type="revolute">
    <parent link="finger_1_1"/><child link="finger_1_2"/><origin xyz="0.04195 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="0" upper="3.1416" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_1_2">
    <inertial><origin xyz="0 -0.0155 0"/><mass value="0.04"/><inertia ixx="3.84e-06" iyy="3.84e-06" izz="3.84e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.0155 0" rpy="0 1.5708 -1.5708"/><geometry><cylinder radius="0.01" length="0.031"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 -0.0155 0" rpy="0 1.5708 -1.5708"/><geometry><cylinder radius="0.01" length="0.031"/></geometry></collision>
  </link>
  <joint name="lj_dg_1_3" type="revolute">
    <parent link="finger_1_2"/><child link="finger_1_3"/><origin xyz="0 -0.031 0" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_1_3">
    <inertial><origin xyz="0 -0.0194 0"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.0194 0" rpy="0 1.5708 -1.5708"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 -0.0194 0" rpy="0 1.5708 -1.5708"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_1_4" type="revolute">
    <parent link="finger_1_3"/><child link="finger_1_4"/><origin xyz="0 -0.0388 0" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_1_4">
    <inertial><origin xyz="0 -0.01815 0"/><mass value="0.04"/><inertia ixx="5.27e-06" iyy="5.27e-06" izz="5.27e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.01815 0" rpy="0 1.5708 -1.5708"/><geometry><cylinder radius="0.01" length="0.0363"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 -0.01815 0" rpy="0 1.5708 -1.5708"/><geometry><cylinder radius="0.01" length="0.0363"/></geometry></collision>
  </link>
  <joint name="lj_dg_2_1" type="revolute">
    <parent link="palm"/><child link="finger_2_1"/><origin xyz="-0.0071 -0.027 0.0661" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.6109" upper="0.4189" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_2_1">
    <inertial><origin xyz="0.008825 0 0.01325"/><mass value="0.04"/><inertia ixx="4.06e-06" iyy="4.06e-06" izz="4.06e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.008825 0 0.01325" rpy="0 0.58757 0"/><geometry><cylinder radius="0.01" length="0.03184"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0.008825 0 0.01325" rpy="0 0.58757 0"/><geometry><cylinder radius="0.01" length="0.03184"/></geometry></collision>
  </link>
  <joint name="lj_dg_2_2" type="revolute">
    <parent link="finger_2_1"/><child link="finger_2_2"/><origin xyz="0.01765 0 0.0265" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="2.0071" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_2_2">
    <inertial><origin xyz="0 0 0.0194"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_2_3" type="revolute">
    <parent link="finger_2_2"/><child link="finger_2_3"/><origin xyz="0 0 0.0388" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_2_3">
    <inertial><origin xyz="0 0 0.0194"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_2_4" type="revolute">
    <parent link="finger_2_3"/><child link="finger_2_4"/><origin xyz="0 0 0.0388" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_2_4">
    <inertial><origin xyz="0 0 0.01275"/><mass value="0.04"/><inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.01275" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0255"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 0.01275" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0255"/></geometry></collision>
  </link>
  <joint name="lj_dg_3_1" type="revolute">
    <parent link="palm"/><child link="finger_3_1"/><origin xyz="-0.0071 -0.0025 0.0701" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.6109" upper="0.6109" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_3_1">
    <inertial><origin xyz="0.008825 0 0.01325"/><mass value="0.04"/><inertia ixx="4.06e-06" iyy="4.06e-06" izz="4.06e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.008825 0 0.01325" rpy="0 0.58757 0"/><geometry><cylinder radius="0.01" length="0.03184"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0.008825 0 0.01325" rpy="0 0.58757 0"/><geometry><cylinder radius="0.01" length="0.03184"/></geometry></collision>
  </link>
  <joint name="lj_dg_3_2" type="revolute">
    <parent link="finger_3_1"/><child link="finger_3_2"/><origin xyz="0.01765 0 0.0265" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="1.9548" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_3_2">
    <inertial><origin xyz="0 0 0.0194"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_3_3" type="revolute">
    <parent link="finger_3_2"/><child link="finger_3_3"/><origin xyz="0 0 0.0388" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_3_3">
    <inertial><origin xyz="0 0 0.0194"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_3_4" type="revolute">
    <parent link="finger_3_3"/><child link="finger_3_4"/><origin xyz="0 0 0.0388" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_3_4">
    <inertial><origin xyz="0 0 0.01275"/><mass value="0.04"/><inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.01275" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0255"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 0.01275" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0255"/></geometry></collision>
  </link>
  <joint name="lj_dg_4_1" type="revolute">
    <parent link="palm"/><child link="finger_4_1"/><origin xyz="-0.0071 0.022 0.0621" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.4189" upper="0.6109" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_4_1">
    <inertial><origin xyz="0.008825 0 0.01325"/><mass value="0.04"/><inertia ixx="4.06e-06" iyy="4.06e-06" izz="4.06e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.008825 0 0.01325" rpy="0 0.58757 0"/><geometry><cylinder radius="0.01" length="0.03184"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0.008825 0 0.01325" rpy="0 0.58757 0"/><geometry><cylinder radius="0.01" length="0.03184"/></geometry></collision>
  </link>
  <joint name="lj_dg_4_2" type="revolute">
    <parent link="finger_4_1"/><child link="finger_4_2"/><origin xyz="0.01765 0 0.0265" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="1.9024" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_4_2">
    <inertial><origin xyz="0 0 0.0194"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_4_3" type="revolute">
    <parent link="finger_4_2"/><child link="finger_4_3"/><origin xyz="0 0 0.0388" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_4_3">
    <inertial><origin xyz="0 0 0.0194"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_4_4" type="revolute">
    <parent link="finger_4_3"/><child link="finger_4_4"/><origin xyz="0 0 0.0388" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_4_4">
    <inertial><origin xyz="0 0 0.01275"/><mass value="0.04"/><inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.01275" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0255"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 0.01275" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0255"/></geometry></collision>
  </link>
  <joint name="lj_dg_5_1" type="revolute">
    <parent link="palm"/><child link="finger_5_1"/><origin xyz="0.0103 0.0195 0.0182" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.0472" upper="0.0175" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_5_1">
    <inertial><origin xyz="0 0.014 0.01905"/><mass value="0.04"/><inertia ixx="8.94e-06" iyy="8.94e-06" izz="8.94e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0.014 0.01905" rpy="0 0.63377 1.5708"/><geometry><cylinder radius="0.01" length="0.04728"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0.014 0.01905" rpy="0 0.63377 1.5708"/><geometry><cylinder radius="0.01" length="0.04728"/></geometry></collision>
  </link>
  <joint name="lj_dg_5_2" type="revolute">
    <parent link="finger_5_1"/><child link="finger_5_2"/><origin xyz="0 0.028 0.0381" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.6109" upper="0.4189" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_5_2">
    <inertial><origin xyz="0 0 0.0155"/><mass value="0.04"/><inertia ixx="3.84e-06" iyy="3.84e-06" izz="3.84e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0155" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.031"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0155" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.031"/></geometry></collision>
  </link>
  <joint name="lj_dg_5_3" type="revolute">
    <parent link="finger_5_2"/><child link="finger_5_3"/><origin xyz="0 0 0.031" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_5_3">
    <inertial><origin xyz="0 0 0.0194"/><mass value="0.04"/><inertia ixx="6.02e-06" iyy="6.02e-06" izz="6.02e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry><material name="dark"/></visual>
    <collision><origin xyz="0 0 0.0194" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0388"/></geometry></collision>
  </link>
  <joint name="lj_dg_5_4" type="revolute">
    <parent link="finger_5_3"/><child link="finger_5_4"/><origin xyz="0 0 0.0388" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.5708" upper="1.5708" velocity="3.14" effort="7.5"/>
  </joint>
  <link name="finger_5_4">
    <inertial><origin xyz="0 0 0.01815"/><mass value="0.04"/><inertia ixx="5.27e-06" iyy="5.27e-06" izz="5.27e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.01815" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0363"/></geometry><material name="paint"/></visual>
    <collision><origin xyz="0 0 0.01815" rpy="0 0 0"/><geometry><cylinder radius="0.01" length="0.0363"/></geometry></collision>
  </link>
</robot>
