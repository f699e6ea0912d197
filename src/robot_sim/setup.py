from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/robot_sim"]),
        ("share/robot_sim", ["package.xml"]),
    ],
)
