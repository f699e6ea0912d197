from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/policy_evaluation"]),
        ("share/policy_evaluation", ["package.xml"]),
    ],
)
