"""Runs in the LeRobot environment. `load ROOT...` saves ROOT.npz files; `write PARENT IN.npz` writes datasets."""

import sys

import numpy as np
from lerobot.configs import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def load_datasets(*roots):
    for root in roots:
        rows = list(LeRobotDataset("local/test", root, download_videos=False))
        np.savez(f"{root}.npz", **{key: np.array([np.asarray(row[key]) for row in rows]) for key in rows[0]})


def write_datasets(parent, source):
    rows = dict(np.load(source))
    for codec in "libsvtav1", "h264", "image":
        dtype = "image" if codec == "image" else "video"
        axes = ["height", "width", "channels"]
        features = {
            key: {"dtype": "float32", "shape": (3,), "names": list("abc")} for key in ("observation.state", "action")
        }
        features["observation.images.top"] = {"dtype": dtype, "shape": (96, 128, 3), "names": axes}
        features["observation.images.top_depth"] = {
            "dtype": dtype,
            "shape": (96, 128, 1),
            "names": axes,
            "info": {"is_depth_map": True},
        }
        encoder = None if codec == "image" else RGBEncoderConfig(vcodec=codec)
        dataset = LeRobotDataset.create("local/test", 20, features, f"{parent}/{codec}", rgb_encoder=encoder)
        for index in range(30):
            dataset.add_frame({key: values[index] for key, values in rows.items()} | {"task": "pour"})
            if index in (6, 18, 29):
                dataset.save_episode()
        dataset.finalize()


if __name__ == "__main__":
    {"load": load_datasets, "write": write_datasets}[sys.argv[1]](*sys.argv[2:])
