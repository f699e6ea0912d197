from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/bag_to_episodes"]),
        ("share/bag_to_episodes", ["package.xml"]),
    ],
)
