"""Runs a checkpoint with LeRobot's own policy and processors. It runs in LeRobot's environment, without this package.

It receives the checkpoint's directory, and then observations. Every reply is an error's type, or None, and a value.
"""

import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn


def _refuse_pickle(path: object, *_: object, **__: object) -> NoReturn:
    raise ValueError(f"{path} is a pickle, and only safetensors are loaded")


class _Model:
    def __init__(self, directory: str) -> None:
        import lerobot
        import torch
        from lerobot.configs import PreTrainedConfig
        from lerobot.policies.factory import get_policy_class, make_pre_post_processors
        from lerobot.utils.device_utils import auto_select_torch_device

        torch.load = _refuse_pickle  # type: ignore[assignment]
        config = PreTrainedConfig.from_pretrained(directory, trust_remote_code=False)
        self._device = auto_select_torch_device()
        config.device = self._device.type
        # The checkpoint has the backbone's weights, and the smoother does the ensembling.
        for name in "pretrained_backbone_weights", "temporal_ensemble_coeff":
            if hasattr(config, name):
                setattr(config, name, None)
        self._policy = get_policy_class(config.type).from_pretrained(directory, config=config, strict=True)
        self._has_time_axis = config.type == "diffusion"
        if not self._has_time_axis:
            self._policy.chunk_inference_spec()  # It raises if one observation does not give a whole chunk.
        overrides = {"device_processor": {"device": config.device}}
        self._preprocess, self._postprocess = make_pre_post_processors(
            config, directory, preprocessor_overrides=overrides
        )
        self.description = f"LeRobot {lerobot.__version__} {config.type} on {config.device}"

    def predict_chunk(self, layouts: list[dict[str, Any]], buffers: list[bytes], task: str) -> tuple[bytes, float]:
        """`layouts` has, for every frame, the shape and type of each buffer. Returns float32 actions, and seconds."""
        import numpy as np
        import torch
        from lerobot.policies.utils import prepare_observation_for_inference

        remaining = iter(buffers)
        frames = [
            {key: np.frombuffer(bytearray(next(remaining)), dtype).reshape(shape) for key, (shape, dtype) in x.items()}
            for x in layouts
        ]
        start_time = time.perf_counter()
        # With the same noise, consecutive chunks select the same mode, so that the smoother can average them.
        torch.manual_seed(0)
        with torch.inference_mode():
            batches = [prepare_observation_for_inference(frame, self._device, task) for frame in frames]
            batch = batches[-1]
            if self._has_time_axis:
                batch = batch | {key: torch.stack([x[key] for x in batches], dim=1) for key in layouts[0]}
            for component in self._policy, self._preprocess, self._postprocess:
                component.reset()
            actions = self._postprocess(self._policy.predict_action_chunk(self._preprocess(batch)))
        return actions[0].float().cpu().numpy().tobytes(), time.perf_counter() - start_time


def serve_requests(connection: Connection) -> None:
    model: _Model | None = None
    while True:
        request = connection.recv()
        buffers: list[bytes] = [connection.recv_bytes() for layout in request[0] for _ in layout] if model else []
        reply: tuple[str | None, object]
        try:
            if model:
                reply = None, model.predict_chunk(request[0], buffers, request[1])
            else:
                model = _Model(request)
                reply = None, model.description
        except Exception as error:
            reply = type(error).__name__, str(error)
        connection.send(reply)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve_requests(Connection(int(sys.argv[1])))
