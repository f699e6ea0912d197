from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/trajectory_smoother"]),
        ("share/trajectory_smoother", ["package.xml"]),
    ],
)
