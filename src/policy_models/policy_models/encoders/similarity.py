"""The visual alignment metric of IRIS."""

import numpy as np

from policy_core.sensors.images import preprocess_image
from policy_models.backends.eager import run_eagerly
from policy_models.encoders.model import Encoder, load_backbone

RESNET18 = "timm/resnet18.a1_in1k"


def compute_visual_similarity(image_pairs: list[list[np.ndarray]]) -> list[float]:
    """The cosine similarity of pooled ResNet18 features, per pair of RGB images. It is high for textureless scenes."""
    encoder = Encoder(load_backbone(RESNET18), "mean")
    similarities = []
    for pair in image_pairs:
        first, second = run_eagerly(encoder, np.array([preprocess_image(image) for image in pair]))[:, 0]
        similarities.append(float(first @ second / np.linalg.norm(first) / np.linalg.norm(second)))
    return similarities
