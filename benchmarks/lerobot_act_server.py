"""Trains LeRobot's ACT for a given time, and then answers observations with chunks. It runs in LeRobot's environment.

The network is smaller than LeRobot's default, and has no latent, so that it takes more steps in minutes on a CPU.
"""

import itertools
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.modeling_act import ACTConfig, ACTPolicy
from lerobot.policies.act.processor_act import make_act_pre_post_processors
from safetensors.torch import load_file

_IMAGE_KEY = "observation.images.front"
_STATE_KEY = "observation.state"
_IMAGE_SIZE = 96
_CHUNK_STEPS = 32
_BATCH_SIZE = 8
_IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def _resize_image(image: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.interpolate(image[None], _IMAGE_SIZE, mode="bilinear", antialias=True)[0]


def _create_policy(joint_count: int) -> ACTPolicy:
    config = ACTConfig(
        input_features={
            _IMAGE_KEY: PolicyFeature(FeatureType.VISUAL, (3, _IMAGE_SIZE, _IMAGE_SIZE)),
            _STATE_KEY: PolicyFeature(FeatureType.STATE, (joint_count,)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (joint_count,))},
        chunk_size=_CHUNK_STEPS,
        n_action_steps=_CHUNK_STEPS,
        dim_model=256,
        dim_feedforward=1024,
        n_encoder_layers=2,
        use_vae=False,
        pretrained_backbone_weights=None,
        device="cpu",
    )
    policy = ACTPolicy(config)
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    policy.model.backbone.load_state_dict({key: weights[key] for key in policy.model.backbone.state_dict()})
    return policy


def _train_policy(policy: ACTPolicy, samples: list[dict[str, Any]], preprocess: Any, seconds: float) -> int:
    """Returns the number of steps."""
    optimizer = torch.optim.AdamW(policy.get_optim_params(), 2e-4, weight_decay=1e-4, fused=True)
    loader: Any = torch.utils.data.DataLoader(samples, _BATCH_SIZE, shuffle=True)  # type: ignore[arg-type]
    start = time.monotonic()
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda _: 1 - (time.monotonic() - start) / seconds)
    for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
        if time.monotonic() - start > seconds:
            break
        optimizer.zero_grad()
        policy.forward(preprocess(batch))[0].backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 10)
        optimizer.step()
        scheduler.step()
    return scheduler.last_epoch


def serve_act(connection: Connection) -> None:
    """Receives the dataset's directory and the seconds, and sends the step count.

    Then it receives a uint8 (height, width, 3) image with a state, and sends (steps, joints) actions, until None.
    """
    root, seconds = connection.recv()
    torch.manual_seed(0)
    offsets = np.arange(_CHUNK_STEPS) / LeRobotDataset("local/bench", root).fps
    dataset = LeRobotDataset("local/bench", root, delta_timestamps={"action": offsets.tolist()})
    # As for Understudy, decoding is outside the training time.
    samples = [
        {key: row[key] for key in (_STATE_KEY, "action", "action_is_pad")}
        | {_IMAGE_KEY: _resize_image(row[_IMAGE_KEY])}
        for row in map(dataset.__getitem__, range(len(dataset)))
    ]
    policy = _create_policy(len(samples[0][_STATE_KEY]))
    image_statistics = {name: torch.tensor(values).view(3, 1, 1) for name, values in _IMAGENET_STATISTICS.items()}
    statistics = dataset.meta.stats | {_IMAGE_KEY: image_statistics}
    preprocess, postprocess = make_act_pre_post_processors(policy.config, statistics)
    connection.send(_train_policy(policy, samples, preprocess, seconds))
    while message := connection.recv():
        image, state = map(torch.tensor, message)
        observation = {_IMAGE_KEY: _resize_image(image.permute(2, 0, 1) / 255), _STATE_KEY: state.float()}
        connection.send(postprocess(policy.predict_action_chunk(preprocess(observation)))[0].tolist())


if __name__ == "__main__":
    serve_act(Connection(int(sys.argv[1])))
