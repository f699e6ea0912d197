from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/policy_training"]),
        ("share/policy_training", ["package.xml"]),
    ],
)
