"""Foreground masks from a segmentation model, and an overlay video for reviewing them."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from episode_io.dataset import Dataset
from episode_io.media.masks import read_mask, write_mask
from episode_io.media.video import VideoWriter
from policy_core.cli.console import track_progress
from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output

_TINT = np.array([0, 255, 0], np.uint8)


def _select_camera(dataset: Dataset, name: str | None) -> str:
    name = name or next(iter(dataset.cameras), "")
    if name not in dataset.cameras:
        raise UnderstudyError(f"{dataset.root} has no camera '{name}'. It has: {', '.join(dataset.cameras)}")
    dataset.require_videos([name])
    return name


def _load_segmenter(model: str) -> Any:
    import transformers

    try:
        return transformers.pipeline("image-segmentation", model, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        raise UnderstudyError(f"'{model}' cannot be loaded as a segmenter: {str(error).splitlines()[0]}") from None


def create_masks(
    dataset: Dataset, camera: str | None, model: str, labels: list[str], threshold: float, overwrite: bool
) -> dict[str, Any]:
    """Write the union of the segments that have one of `labels` and a score of at least `threshold`, per frame."""
    camera = _select_camera(dataset, camera)
    segmenter = _load_segmenter(model)
    model_labels = list(segmenter.model.config.id2label.values())
    if unknown_labels := [label for label in labels if label not in model_labels]:
        raise UnderstudyError(f"'{model}' has no class '{unknown_labels[0]}'. It has: {', '.join(model_labels)[:600]}")
    frames = (
        (episode.get_mask_path(camera, index), image)
        for episode in dataset.episodes
        if episode.get_mask_path
        for index, image in enumerate(episode.read_frames(camera))
    )
    frame_count = sum(map(len, dataset.episodes))
    foreground_fractions = []
    for path, image in track_progress(frames, frame_count, "Segmenting"):
        if overwrite or not path.exists():
            segments = segmenter(Image.fromarray(image), threshold=threshold)
            masks = [segment["mask"] for segment in segments if segment["label"] in labels]
            mask = np.any([np.zeros(image.shape[:2]), *masks], axis=0)
            write_mask(path, mask)
            foreground_fractions.append(float(mask.mean()))
    written_count = len(foreground_fractions)
    result = {"camera": camera, "written": written_count, "kept": frame_count - written_count}
    if foreground_fractions:
        result |= {"empty": foreground_fractions.count(0), "foreground_share": float(np.mean(foreground_fractions))}
    return result


def write_overlay(
    dataset: Dataset, camera: str | None, episode_index: int, output_path: Path, overwrite: bool
) -> dict[str, Any]:
    camera = _select_camera(dataset, camera)
    episode = next((episode for episode in dataset.episodes if episode.index == episode_index), None)
    if not (episode and episode.get_mask_path and episode.has_masks(camera)):
        raise UnderstudyError(f"{dataset.root} has no episode {episode_index} with masks for {camera}")
    if output_path.suffix != ".mp4":
        raise UnderstudyError(f"{output_path} must end in .mp4")
    with (
        stage_output(output_path, overwrite=overwrite, is_file=True) as staged_path,
        closing(VideoWriter(staged_path, dataset.fps)) as video,
    ):
        for index, image in enumerate(episode.read_frames(camera)):
            mask = read_mask(episode.get_mask_path(camera, index), image.shape[:2])
            video.write(np.where(mask[..., None], image // 2 + _TINT // 2, image))
    return {"video": str(output_path), "frames": len(episode)}
