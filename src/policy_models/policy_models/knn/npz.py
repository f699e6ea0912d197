"""Import and export of the VPI bank format: an .npz file, and an `AutoModel` directory beside it."""

import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.images import MODEL_SIZE
from policy_models.encoders.storage import ENCODER_DIRECTORY, read_encoder, write_encoder
from policy_models.knn.bank import Bank, compute_cls_key
from policy_models.knn.config import Demonstration, KnnConfig
from policy_models.metadata import METADATA_FILE, POLICY_ENTRIES, PolicyMetadata, compute_action_range, read_metadata

if TYPE_CHECKING:
    from policy_models.encoders.model import Encoder

NPZ_FILE = "bank.npz"
_MIN_PROBE_COSINE = 0.9999
_MIN_SAMPLE_COSINE = 0.95
_WRONG_ENCODER = "This is not the encoder that the bank was built with"
_UNVERIFIED = "its width alone, so it cannot drive a real robot until `understudy calibrate` has verified it"


def export_bank(policy_directory: Path, output_directory: Path, overwrite: bool = False) -> dict[str, Any]:
    """Write the VPI arrays, and `probe`: the key of a test pattern, which identifies the encoder."""
    metadata = read_metadata(policy_directory)
    if not (metadata.knn and metadata.encoder) or metadata.knn.is_relative:
        raise UnderstudyError(f"The .npz format cannot hold {policy_directory}. Train knn_vinn with --preset reference")
    bank = Bank.load(policy_directory, metadata)
    encoder = read_encoder(policy_directory, metadata.encoder).module
    with stage_output(
        output_directory,
        overwrite=overwrite,
        marker=NPZ_FILE,
        inputs=[policy_directory],
        managed_names=[NPZ_FILE, ENCODER_DIRECTORY],
    ) as staging_directory:
        shutil.copytree(policy_directory / ENCODER_DIRECTORY, staging_directory / ENCODER_DIRECTORY)
        arrays: dict[str, Any] = {
            "emb": bank.keys,
            "act": bank.actions[bank.frames],
            "epi": bank.episodes[bank.frames],
            "fi": bank.episode_frames,
        }
        if metadata.is_encoder_verified or not metadata.is_imported:
            arrays["probe"] = _compute_probe(encoder)
        np.savez(staging_directory / NPZ_FILE, **arrays, simulated=metadata.is_simulated)
    return {
        "bank": str(output_directory / NPZ_FILE),
        "encoder": str(output_directory / ENCODER_DIRECTORY),
        "rows": len(bank.keys),
    }


def import_bank(
    npz_path: Path,
    encoder_source: str,
    robot: RobotConfig,
    output_directory: Path,
    *,
    subfolder: str = "",
    samples: np.ndarray | None = None,
    allow_other_joints: bool = False,
    overwrite: bool = False,
    calibrate: Callable[[Path], dict[str, Any]] | None = None,
) -> dict[str, Any]:
    """Create a policy directory from a VPI bank.

    Args:
        encoder_source: The hub name or directory of the encoder that built the bank.
        samples: uint8 (samples, cameras, 224, 224, 3) frames of the bank. They verify the encoder, and allow int8.
        allow_other_joints: Accept another joint count than `robot`'s. The policy then has numbered joints and no robot.
        calibrate: Called with the complete staging directory, before it replaces `output_directory`.
    """
    from policy_models.encoders.model import Encoder, load_backbone

    arrays = _read_npz(npz_path)
    bank = _create_bank(arrays)
    joint_count = bank.actions.shape[1]
    is_for_robot = joint_count == len(robot.joint_names)
    if not is_for_robot and not allow_other_joints:
        raise UnderstudyError(f"{npz_path} has {joint_count} joints, and {robot.name} has {len(robot.joint_names)}")
    cameras = {name: camera.crop for name, camera in robot.cameras.items()}
    with stage_output(
        output_directory,
        overwrite=overwrite,
        marker=METADATA_FILE,
        inputs=[npz_path, Path(encoder_source)],
        managed_names=POLICY_ENTRIES,
    ) as staging_directory:
        staging_directory.mkdir()
        encoder = Encoder(load_backbone(encoder_source, subfolder), "cls")
        images = _create_test_patterns(4, len(cameras)) if samples is None else samples
        encoder_config = write_encoder(staging_directory, encoder, encoder_source, images, samples is not None)
        evidence = _check_encoder(encoder, len(cameras), bank.keys, arrays.get("probe"), samples)
        bank.save(staging_directory)
        episode_labels = arrays["epi"][np.unique(bank.episodes, return_index=True)[1]]
        PolicyMetadata(
            family="knn_vinn",
            preset="reference",
            robot=robot.name if is_for_robot else None,
            units="dataset",
            is_simulated=bool(arrays.get("simulated", False)),
            fps=robot.fps,
            joint_names=robot.joint_names if is_for_robot else [f"joint_{index}" for index in range(joint_count)],
            action_range=compute_action_range(bank.actions),
            cameras=cameras,
            encoder=encoder_config,
            knn=KnnConfig.create_reference(robot.fps),
            demonstrations=[Demonstration(source=f"{npz_path.name}, episode {label:g}") for label in episode_labels],
            trained_on=[],
            is_encoder_verified=samples is not None or "probe" in arrays,
        ).save(staging_directory)
        calibration = calibrate(staging_directory) if calibrate else {}
    return {
        "policy": str(output_directory),
        "bank_rows": len(bank.keys),
        "episodes": len(episode_labels),
        "encoder_checked_by": evidence,
    } | calibration


def verify_encoder(policy_directory: Path, samples: np.ndarray) -> None:
    """Mark an imported bank as verified if its encoder reproduces the keys of `samples`, or raise."""
    metadata = read_metadata(policy_directory)
    assert metadata.encoder
    encoder = read_encoder(policy_directory, metadata.encoder).module
    _check_encoder(encoder, len(metadata.cameras), Bank.load(policy_directory, metadata).keys, None, samples)
    metadata.model_copy(update={"is_encoder_verified": True}).save(policy_directory)


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {key: file[key] for key in ("emb", "act", "epi", "fi", "probe", "simulated") if key in file}
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile):
        raise UnderstudyError(f"{path} is not a complete .npz file of plain arrays") from None
    if missing_keys := [key for key in ("emb", "act", "epi") if key not in arrays]:
        raise UnderstudyError(f"{path} lacks {', '.join(missing_keys)}")
    for key, axis_count in ("emb", 2), ("act", 2), ("epi", 1), ("fi", 1):
        values = arrays.get(key, arrays["epi"])
        if values.ndim != axis_count or not values.size or len(values) != len(arrays["emb"]):
            raise UnderstudyError(
                f"{path}: {key} has shape {values.shape}, and must have {axis_count} axes and as many rows as emb"
            )
        if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise UnderstudyError(f"{path}: {key} must hold finite numbers")
    if np.count_nonzero(np.diff(arrays["epi"])) + 1 != len(np.unique(arrays["epi"])):
        raise UnderstudyError(f"{path}: the rows of every episode in epi must be contiguous")
    if not arrays["emb"].any(axis=1).all():
        raise UnderstudyError(f"{path}: a row of emb is all zeros")
    return arrays


def _create_bank(arrays: dict[str, np.ndarray]) -> Bank:
    """The format has no states, and absolute retrieval reads none, so the actions fill that field."""
    keys = arrays["emb"].astype(np.float32)
    keys /= np.linalg.norm(keys, axis=1, keepdims=True)
    actions = arrays["act"].astype(np.float32)
    is_episode_start = np.append(True, np.diff(arrays["epi"]) != 0)
    episodes = np.cumsum(is_episode_start) - 1
    rows = np.arange(len(keys))
    episode_frames = arrays["fi"].astype(np.int64) if "fi" in arrays else rows - rows[is_episode_start][episodes]
    state_deltas = np.empty((len(keys), 0, actions.shape[1]), np.float32)
    return Bank(keys, rows, episode_frames, state_deltas, actions, actions, episodes)


def _create_test_patterns(count: int, camera_count: int) -> np.ndarray:
    """uint8 (count, cameras, 224, 224, 3). Exported probes depend on these exact values."""
    y, x, channel = np.indices((MODEL_SIZE, MODEL_SIZE, 3))
    patterns = [(x * (index + 1) + y // 16 * 37 + channel * 80) % 256 for index in range(count)]
    return np.array([[pattern] * camera_count for pattern in patterns], np.uint8)


def _compute_keys(encoder: "Encoder", samples: np.ndarray) -> np.ndarray:
    from policy_models.backends.eager import run_eagerly

    return np.array([compute_cls_key(run_eagerly(encoder, images)) for images in samples])


def _compute_probe(encoder: "Encoder") -> np.ndarray:
    return _compute_keys(encoder, _create_test_patterns(1, 1))[0]


def _check_encoder(
    encoder: "Encoder", camera_count: int, keys: np.ndarray, stored_probe: np.ndarray | None, samples: np.ndarray | None
) -> str:
    """Raise `UnderstudyError` if `encoder` did not produce `keys`. Returns the evidence that was available."""
    probe = _compute_probe(encoder)
    if camera_count * len(probe) != keys.shape[1]:
        raise UnderstudyError(
            f"{_WRONG_ENCODER}: it gives {len(probe)} values for each of {camera_count} cameras, "
            f"and a row has {keys.shape[1]}"
        )
    if stored_probe is not None and (stored_probe.shape != probe.shape or probe @ stored_probe < _MIN_PROBE_COSINE):
        raise UnderstudyError(f"{_WRONG_ENCODER}: its output differs from the bank's probe")
    if samples is None:
        return _UNVERIFIED if stored_probe is None else "the bank's probe"
    cosine = np.median((_compute_keys(encoder, samples) @ keys.T).max(axis=1))
    if cosine < _MIN_SAMPLE_COSINE:
        raise UnderstudyError(
            f"{_WRONG_ENCODER}, or not its dataset: frames match their nearest rows with a cosine of only {cosine:.2f}"
        )
    return "the dataset"
