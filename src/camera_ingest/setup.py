from setuptools import setup

setup(
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/camera_ingest"]),
        ("share/camera_ingest", ["package.xml"]),
    ],
)
