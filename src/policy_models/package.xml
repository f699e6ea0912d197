<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>policy_models</name>
  <version>0.1.0</version>
  <description>Policies, policy directories and inference backends.</description>
  <maintainer email="maintainers@understudy.invalid">Understudy maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>policy_core</exec_depend>
  <exec_depend>python3-fastapi</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-typer</exec_depend>
  <exec_depend>python3-uvicorn</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
    <!-- Installed from requirements.lock, not by rosdep. -->
    <pip_depend>h11</pip_depend>
    <pip_depend>lerobot</pip_depend>
    <pip_depend>nncf</pip_depend>
    <pip_depend>openvino</pip_depend>
    <pip_depend>safetensors</pip_depend>
    <pip_depend>starlette</pip_depend>
    <pip_depend>torch</pip_depend>
    <pip_depend>transformers</pip_depend>
  </export>
</package>
