from glob import glob

from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/policies"]),
        ("share/policies", ["package.xml"]),
        ("share/policies/launch", glob("launch/*.launch.py")),
        ("share/policies/config", glob("config/*.*")),
        ("share/policies/config/urdf", glob("config/urdf/*.urdf")),
    ],
)
