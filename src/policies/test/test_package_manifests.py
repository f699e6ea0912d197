"""Every package.xml declares what its package imports."""

import ast
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[3]
PACKAGES = sorted(path.parent.name for path in ROOT.glob("src/*/package.xml"))
ROSDEP_KEYS = {
    "PIL": "python3-pil",
    "cv2": "python3-opencv",
    "fastapi": "python3-fastapi",
    "jinja2": "python3-jinja2",
    "numpy": "python3-numpy",
    "psutil": "python3-psutil",
    "pydantic": "python3-pydantic",
    "pytest": "python3-pytest",
    "rich": "python3-rich",
    "ruamel": "python3-ruamel.yaml",
    "scipy": "python3-scipy",
    "typer": "python3-typer",
    "uvicorn": "python3-uvicorn",
    "yaml": "python3-yaml",
    "zstandard": "python3-zstandard",
}
"""Keys of ros/rosdistro that apt resolves on Ubuntu 24.04. rosdep fails there on a key that needs pip, so every other
library is a <pip_depend> under <export>, by its name in requirements.lock."""
OPTIONAL_MODULES = {"lerobot", "metaworld"}
"""Installed by `./run lerobot` or `./run environments`, and not in requirements.lock."""


def find_imports(paths):
    modules = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


@pytest.fixture(scope="module")
def get_declaration():
    """Maps a module to the tag and the name that declare it."""
    locked = {line.partition("==")[0] for line in (ROOT / "requirements.lock").read_text().splitlines()}
    distributions = packages_distributions()

    def find_declaration(module, tag):
        if module in ROSDEP_KEYS:
            return tag, ROSDEP_KEYS[module]
        if module in OPTIONAL_MODULES:
            return "pip_depend", module
        names = locked & {name.lower().replace("_", "-") for name in distributions.get(module, [])}
        return ("pip_depend", min(names)) if names else (tag, module)

    return find_declaration


@pytest.mark.parametrize("package", PACKAGES)
def test_every_import_is_declared(package, get_declaration):
    directory = ROOT / "src" / package
    declared = {(element.tag, element.text) for element in ElementTree.parse(directory / "package.xml").iter()}
    test_modules = [*directory.glob("test/**/*.py"), *ROOT.glob("testing/*.py")]
    local_modules = {package, "example_plugins"} | {path.stem for path in test_modules}
    expected = {
        get_declaration(module, "exec_depend")
        for module in find_imports((directory / package).rglob("*.py")) - {package}
    } | {
        get_declaration(module, "test_depend")
        for module in find_imports(directory.glob("test/**/test_*.py")) - local_modules
        if get_declaration(module, "exec_depend") not in declared
    }
    missing = [f"<{tag}>{name}</{tag}>" for tag, name in sorted(expected - declared)]
    assert not missing, f"src/{package}/package.xml lacks {' '.join(missing)}"
