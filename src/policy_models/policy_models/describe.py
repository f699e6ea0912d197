"""The description of a policy directory, for `understudy inspect`."""

from typing import Any

from policy_core.cli.inspection import InspectionRequest
from policy_core.errors import UnderstudyError
from policy_core.registry import Registry
from policy_models.anomaly.detector import SceneAnomalyDetector
from policy_models.encoders.storage import read_encoder
from policy_models.metadata import find_metadata
from policy_models.progress import ProgressEstimator

_OMITTED_FIELDS = {
    "family", "trained_on", "action_range", "cameras", "network", "held_out", "validated_on", "demonstrations", "knn",
    "features", "sensor_normalizer",
}  # fmt: skip


def describe_policy(request: InspectionRequest) -> dict[str, Any] | None:
    """None if `request.path` holds no policy."""
    directory = request.path
    if not (metadata := find_metadata(directory)):
        return None
    description = {"family": metadata.family} | metadata.model_dump(exclude=_OMITTED_FIELDS, exclude_none=True)
    if metadata.network:
        description["network"] = metadata.network.architecture.model_dump()
    if metadata.knn:
        description["knn"] = metadata.knn.describe_settings()
    description["cameras"] = list(metadata.cameras)
    if metadata.features:
        description["sensors"] = [feature.key for feature in metadata.features]
    description["episodes"] = len(metadata.demonstrations or metadata.trained_on)
    errors = metadata.check_compatibility(request.robot, is_simulated=False) if request.robot else []
    try:
        description |= Registry.FAMILIES.load_extension(metadata.family)().describe_files(directory, metadata)
        if metadata.has_anomaly_detector:
            SceneAnomalyDetector.load(directory)
        if metadata.estimates_progress:
            ProgressEstimator.load(directory)
        if metadata.encoder:
            read_encoder(directory, metadata.encoder)
    except (UnderstudyError, OSError) as error:
        errors.append(str(error))
    return description | {"problems": errors}
