<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>episode_io</name>
  <version>0.1.0</version>
  <description>Readers and writers of LeRobot datasets.</description>
  <maintainer email="maintainers@understudy.invalid">Understudy maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>policy_core</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-typer</exec_depend>

  <test_depend>python3-pil</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
    <!-- Installed from requirements.lock, not by rosdep. -->
    <pip_depend>av</pip_depend>
    <pip_depend>matplotlib</pip_depend>
    <pip_depend>pyarrow</pip_depend>
  </export>
</package>
