"""Finds and reads robot files."""

from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.files.documents import validate_document
from policy_core.registry import Registry
from policy_core.robot.schema import RobotConfig

BUILTIN_CONFIG_DIRECTORY = Path(__file__).parents[1] / "config"
_RESERVED_FEATURE_KEYS = "observation.state", "observation.velocity", "observation.effort"


def find_robot_file(name_or_path: str | Path) -> Path:
    builtin_paths = {path.stem: path for path in BUILTIN_CONFIG_DIRECTORY.glob("*.yaml")}
    path = builtin_paths.get(str(name_or_path)) or Path(name_or_path).expanduser()
    if not path.is_file():
        raise UnderstudyError(
            f"No robot '{name_or_path}'. Expected the path of a robot file, or one of: "
            + ", ".join(sorted(builtin_paths))
        )
    return path


def load_robot(name_or_path: str | Path) -> RobotConfig:
    """Read a built-in robot by name, or a YAML file. The extensions that it names must be installed."""
    path = find_robot_file(name_or_path)
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        reason = f"line {mark.line + 1}: {error.problem}" if mark else f"{error}. Save it as UTF-8"  # type: ignore[attr-defined]
        raise UnderstudyError(f"{path} is not valid YAML: {' '.join(reason.split())}") from None
    robot = validate_document(RobotConfig, content, path)
    with prefix_errors(path):
        _check_extensions(robot)
    return robot


def _check_extensions(robot: RobotConfig) -> None:
    """This is separate from the schema, since a dataset embeds its robot file and must open without them."""
    for name, group in robot.groups.items():
        with prefix_errors(f"groups.{name}.command.type"):
            for driver in group.drivers:
                Registry.COMMANDS.load_extension(driver.command.type)
    keys = list(_RESERVED_FEATURE_KEYS)
    for name, sensor in robot.create_sensors().items():
        spec = sensor.get_feature_spec()
        if spec.shape != (len(spec.names),) or spec.dtype != "float32":
            raise UnderstudyError(
                f"sensors.{name} gives {spec.dtype} of shape {spec.shape}; expected a float32 vector with named "
                "elements. Images go under cameras"
            )
        if spec.key in keys:
            raise UnderstudyError(f"sensors.{name}: the feature key {spec.key} is already in use. Rename the sensor")
        keys.append(spec.key)
