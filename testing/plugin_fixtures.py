"""Makes the package in testing/plugins visible to this process and its children, as `pip install` would."""

import os
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest

from policy_core.registry import clear_registry_cache

PLUGIN_DIRECTORY = Path(__file__).parent / "plugins"
WRENCH_SENSOR = {"type": "scaled_wrench", "topic": "/wrist/wrench"}
"""A robot file's `sensors.<name>`."""


@contextmanager
def enable_plugins():
    project = tomllib.loads((PLUGIN_DIRECTORY / "pyproject.toml").read_text())["project"]
    lines = []
    for group, entry_points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entry_points.items())]
    with tempfile.TemporaryDirectory() as site_directory, pytest.MonkeyPatch.context() as patch:
        metadata_directory = Path(site_directory, f"example_plugins-{project['version']}.dist-info")
        metadata_directory.mkdir()
        (metadata_directory / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        (metadata_directory / "entry_points.txt").write_text("\n".join(lines))
        for directory in site_directory, str(PLUGIN_DIRECTORY):
            patch.syspath_prepend(directory)
            patch.setenv("PYTHONPATH", directory, prepend=os.pathsep)
        clear_registry_cache()
        try:
            yield
        finally:
            clear_registry_cache()
