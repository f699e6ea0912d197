"""The `VPI_*` environment variables, which configure the server as they do the VPI kNN server."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from policy_core.cli.console import log_info
from policy_core.errors import UnderstudyError
from policy_core.files.cache import acquire_file_lock, get_cache_directory, hash_files
from policy_core.files.documents import validate_document
from policy_core.robot.loader import load_robot
from policy_models.knn.npz import import_bank
from policy_models.knn.policy import KnnPolicy
from policy_models.load import load_policy
from policy_models.metadata import read_metadata
from policy_models.stepper import Stepper

_VPI_ROBOT = "hyundai_left"


class _VpiVariables(BaseModel, allow_inf_nan=False):
    VPI_POLICY: Literal["knn"] | None = None
    VPI_KNN_DINO: str | None = None
    VPI_KNN_BANK: Path | None = None
    VPI_KNN_K: int | None = Field(None, ge=1, le=4096)
    VPI_KNN_WEIGHT: Literal["softmin_l2", "softmax_cos"] | None = None
    VPI_KNN_BW: float | None = Field(None, gt=0)
    VPI_KNN_CHUNK: int | None = Field(None, ge=1, le=1000)
    VPI_KNN_ENS_M: float = Field(0.1, ge=-1, le=10)
    VPI_KNN_LOOPBREAK: bool | None = None


def create_stepper(policy_directory: Path | None, environment: Mapping[str, str], ensemble: bool) -> Stepper:
    """Load `policy_directory`, or else the bank in `VPI_KNN_BANK`, with the overrides in `environment`."""
    provided = {name: value for name, value in environment.items() if name.startswith("VPI_") and value}
    variables = validate_document(_VpiVariables, provided, "the environment")
    if unknown_names := sorted(provided.keys() - _VpiVariables.model_fields.keys()):
        log_info(f"Ignoring {', '.join(unknown_names)}")
    has_bank = bool(variables.VPI_KNN_BANK)
    if bool(policy_directory) == has_bank or has_bank != bool(variables.VPI_KNN_DINO):
        raise UnderstudyError("Give either a policy directory, or both VPI_KNN_BANK and VPI_KNN_DINO")
    directory = policy_directory or _import_cached_bank(variables)
    decay = variables.VPI_KNN_ENS_M if ensemble else None
    if not (config := read_metadata(directory).knn):
        if knn_names := sorted(provided.keys() & _VpiVariables.model_fields.keys()):
            raise UnderstudyError(f"{knn_names[0]} is set, and {directory} is not a kNN policy")
        return Stepper(load_policy(directory), decay=decay)
    if config.weighting == "local_linear" and (variables.VPI_KNN_WEIGHT or variables.VPI_KNN_BW):
        raise UnderstudyError(f"VPI_KNN_WEIGHT and VPI_KNN_BW are for the reference preset, which {directory} is not")
    overrides = {
        "neighbor_count": variables.VPI_KNN_K,
        "weighting": variables.VPI_KNN_WEIGHT,
        "bandwidth": variables.VPI_KNN_BW,
        "loop_break": variables.VPI_KNN_LOOPBREAK,
        "steps": None if config.is_relative else max(variables.VPI_KNN_CHUNK or 0, config.steps),
    }
    policy = KnnPolicy(directory, True, **{name: value for name, value in overrides.items() if value is not None})
    return Stepper(policy, variables.VPI_KNN_CHUNK, decay)


def _import_cached_bank(variables: _VpiVariables) -> Path:
    npz_path = variables.VPI_KNN_BANK
    encoder_source = variables.VPI_KNN_DINO
    assert npz_path and encoder_source
    encoder_files = sorted(path for path in Path(encoder_source).glob("*") if path.is_file())
    directory = get_cache_directory("imported", hash_files([npz_path, *encoder_files]), encoder_source)
    with acquire_file_lock(directory):
        if not directory.exists():
            import_bank(npz_path, encoder_source, load_robot(_VPI_ROBOT), directory, allow_other_joints=True)
    return directory
