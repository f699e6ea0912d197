"""Runs in LeRobot's environment. It trains with `lerobot-train`, then answers pickled observations on its input.

The answers come from `select_action`, as in LeRobot's own control loop, and not from the calls that the adapter makes.
"""

import os
import pickle
import sys

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot.scripts import lerobot_train

OPTIONS = {
    "act": "chunk_size=12 n_action_steps=12 dim_model=32 dim_feedforward=32 n_encoder_layers=1 use_vae=false",
    "diffusion": "horizon=16 n_action_steps=12 down_dims=[16,32] num_inference_steps=3",
}


def train_policy(policy_type):
    options = f"type={policy_type} push_to_hub=false pretrained_backbone_weights=null {OPTIONS[policy_type]}"
    sys.argv = [
        "lerobot-train",
        *["--dataset.repo_id=local/tiny", "--dataset.root=dataset", "--dataset.exclude_episodes=[6,7]"],
        *f"--output_dir={policy_type} --steps=3 --batch_size=2 --num_workers=0 --trackio.enable=false".split(),
        *(f"--policy.{option}" for option in options.split()),
    ]
    lerobot_train.main()


def predict_chunk(directory, frames):
    config = PreTrainedConfig.from_pretrained(directory)
    policy = get_policy_class(config.type).from_pretrained(directory)
    preprocess, postprocess = make_pre_post_processors(config, directory)

    def select_action(frame):
        batch = preprocess(prepare_observation_for_inference(dict(frame), torch.device(config.device)))
        return postprocess(policy.select_action(batch))[0].tolist()

    if config.type == "diffusion":
        select_action(frames[0])
        policy._queues["action"].clear()
    torch.manual_seed(0)
    return [select_action(frames[-1]) for _ in range(config.n_action_steps)]


if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    for name in OPTIONS:
        train_policy(name)
    pickle.dump("trained", output)
    while sys.stdin.buffer.peek():
        pickle.dump(predict_chunk(*pickle.load(sys.stdin.buffer)), output)
