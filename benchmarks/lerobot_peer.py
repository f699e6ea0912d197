"""LeRobot's side of the benchmarks. It runs in LeRobot's environment, and prints one number."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.configs import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from rosbags.highlevel import AnyReader


def time_conversion(
    bag: str, root: str, cameras: dict[str, str], joints: list[str], encoder: Any = None, **options: Any
) -> float:
    """Seconds to read a bag into LeRobot's writer, with the latest of every topic at each frame."""
    start = time.perf_counter()
    features = {
        key: {"dtype": "float32", "shape": (len(joints),), "names": joints} for key in ("observation.state", "action")
    }
    for name in cameras.values():
        features[name] = {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}
    rgb_encoder = encoder and RGBEncoderConfig(**encoder)
    dataset = LeRobotDataset.create("local/bench", 30, features, root=root, rgb_encoder=rgb_encoder, **options)
    latest: dict[str, dict[str, float]] = {"observation.state": {}, "action": {}}
    images = {}
    with AnyReader([Path(bag)]) as reader:
        for connection, _, data in reader.messages():
            message: Any = reader.deserialize(data, connection.msgtype)
            if connection.topic in cameras:
                images[cameras[connection.topic]] = message.data.reshape(480, 640, 3)
            elif hasattr(message, "points"):
                latest["action"] |= zip(message.joint_names, message.points[0].positions, strict=True)
            else:
                latest["observation.state"] |= zip(message.name, message.position, strict=True)
            if len(images) == len(cameras):
                rows = {
                    key: np.array([positions[name] for name in joints], np.float32) for key, positions in latest.items()
                }
                dataset.add_frame(images | rows | {"task": "bench"})
                images = {}
    dataset.save_episode()
    dataset.finalize()
    return time.perf_counter() - start


def time_loading(root: str, steps: int, count: int) -> float:
    """Seconds for one random sample."""
    dataset = LeRobotDataset("local/bench", root, delta_timestamps={"action": [step / 30 for step in range(steps)]})
    dataset[0]
    start = time.perf_counter()
    for index in np.random.default_rng(0).integers(len(dataset), size=count).tolist():
        dataset[index]
    return (time.perf_counter() - start) / count


def time_act(height: int, width: int) -> float:
    """Median seconds from two 640x480 frames to a chunk, with ACT's default settings and random weights."""
    import cv2
    import torch
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.policies.act.modeling_act import ACTConfig, ACTPolicy

    cameras = {f"observation.images.{name}": PolicyFeature(FeatureType.VISUAL, (3, height, width)) for name in "ab"}
    inputs = cameras | {"observation.state": PolicyFeature(FeatureType.STATE, (26,))}
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (26,))}
    config = ACTConfig(input_features=inputs, output_features=outputs, pretrained_backbone_weights=None, device="cpu")
    policy = ACTPolicy(config).eval()
    frame = np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype="u1")
    times = []
    for _ in range(25):
        start = time.perf_counter()
        batch = {
            name: torch.from_numpy(cv2.resize(frame, (width, height))).permute(2, 0, 1)[None] / 255 for name in cameras
        }
        with torch.inference_mode():
            policy.predict_action_chunk(batch | {"observation.state": torch.zeros(1, 26)})
        times.append(time.perf_counter() - start)
    return float(np.median(times[5:]))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](**json.loads(sys.argv[2])))
