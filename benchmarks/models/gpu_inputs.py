"""The GPU benchmark's dataset and encoders, made without a network. Random weights change nothing about speed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.footage import ROBOT, SyntheticFootage
from episode_io.dataset import Dataset, Episode, Stream
from episode_io.media.readers import VideoFrameReader
from episode_io.media.video import VideoWriter


def create_dataset(directory: Path, episode_count: int, frame_count: int) -> Dataset:
    """Two 640x480 cameras, encoded as `convert` encodes them, and 26 joints."""
    footage = SyntheticFootage()
    joint_offsets = np.arange(len(ROBOT.joint_names))

    def create_episode(index: int) -> Episode:
        frames = index * frame_count + np.arange(frame_count)
        frame_readers = {}
        for camera in ROBOT.cameras:
            path = directory / f"{camera}-{index}.mp4"
            video = VideoWriter(path, ROBOT.fps)
            for frame in frames.tolist():
                video.write(footage.render_image(camera, frame))
            video.close()
            frame_readers[Stream(camera)] = VideoFrameReader((path,), 0.0, ROBOT.fps)
        state = 0.2 * np.sin(frames[:, None] / ROBOT.fps + joint_offsets, dtype=np.float32)
        return Episode(index, ROBOT.fps, state, state + 0.01, frame_readers)

    with ThreadPoolExecutor() as executor:
        episodes = list(executor.map(create_episode, range(episode_count)))
    return Dataset(directory, "lerobot", ROBOT.fps, ROBOT.joint_names, list(map(Stream, ROBOT.cameras)), episodes)


def create_encoders(directory: Path) -> tuple[str, str]:
    """The directories of a DINOv2-small and a ResNet-18."""
    configs = {
        "dinov2": transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14),
        "resnet": transformers.TimmWrapperConfig(architecture="resnet18"),
    }
    torch.manual_seed(0)
    for name, config in configs.items():
        transformers.AutoModel.from_config(config).save_pretrained(directory / name)
    return str(directory / "dinov2"), str(directory / "resnet")
