from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/episode_io"]),
        ("share/episode_io", ["package.xml"]),
    ],
)
