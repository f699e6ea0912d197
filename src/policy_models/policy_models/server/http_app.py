"""The HTTP endpoints of the VPI kNN server, for any policy. No request field is used as a file path."""

import asyncio
import base64
import binascii
import functools
import hmac
import ipaddress
from typing import Annotated, Any

import cv2
import numpy as np
import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.files.documents import parse_json, validate_document
from policy_core.robot.settings import Float
from policy_core.sensors.images import decode_image_bytes
from policy_core.stamps import to_nanoseconds
from policy_models.knn.policy import KnnPolicy
from policy_models.metadata import PolicyMetadata
from policy_models.server.client_tracker import ClientTracker
from policy_models.server.http_protocol import BACKLOG, REQUEST_TIMEOUT, TimeoutProtocol
from policy_models.stepper import Stepper

MAX_REQUEST_BYTES = 32 * 2**20


class _RequestFields(BaseModel, allow_inf_nan=False):
    """Other fields are ignored, since VPI clients also send readings that the policy does not use."""

    state: list[Annotated[Float, Field(ge=-1e9, le=1e9)]] | None = None
    stamp: Annotated[Float, Field(gt=0, lt=9e9)] | None = None
    """In seconds."""
    task: str = Field(default="", max_length=4096)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def get_image_field(camera: str) -> str:
    return f"{camera.removesuffix('_rgb')}_rgb"


def create_server(stepper: Stepper, token: str) -> uvicorn.Server:
    """With an empty `token`, only requests that are addressed to localhost, and not from a web page, are served."""
    if features := stepper.policy.card.features:
        raise UnderstudyError(
            f"The policy needs {', '.join(feature.key for feature in features)}, and the HTTP API carries no sensor "
            "readings. Run it as a ROS node, or train it with --no-sensors"
        )
    clients = ClientTracker()
    protocol: Any = functools.partial(TimeoutProtocol, lambda: clients.address)
    config = uvicorn.Config(
        create_app(stepper, token, clients),
        http=protocol,
        ws="none",
        proxy_headers=False,  # X-Forwarded-For would hide the connection's address from `clients`.
        backlog=BACKLOG,
        timeout_keep_alive=REQUEST_TIMEOUT,
        log_level="warning",
    )
    return uvicorn.Server(config)


def create_app(stepper: Stepper, token: str, clients: ClientTracker) -> FastAPI:
    app = FastAPI(openapi_url=None)
    lock = asyncio.Lock()  # First in, first out, so no earlier request runs after a reset.
    policy = stepper.policy
    metadata = policy.card

    async def authorize_request(request: Request) -> None:
        if token:
            if not hmac.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
                raise HTTPException(401, "send the header Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        # Without a token, a web page that is open on this machine must not reach the policy.
        elif "origin" in request.headers or not is_loopback(request.url.hostname or ""):
            raise HTTPException(403, "without a token, it serves only programs that address it as localhost")

    def compute_response(body: bytes, request: Request) -> dict[str, Any]:
        assert request.client
        try:
            observation = _parse_observation(parse_json(body, "the request"), metadata)
            if is_new_client := clients.record_request(request.client, request.headers.get("user-agent", "")):
                stepper.reset()
            return {
                "action": stepper.step(observation).tolist(),
                "retrieved": policy.get_neighbors() if isinstance(policy, KnnPolicy) else None,
                "unfamiliarity": stepper.unfamiliarity if observation.state.any() else {},  # It needs the real state.
                "reset_reason": "new_client" if is_new_client else stepper.reset_reason,
            }
        except UnderstudyError as error:
            raise HTTPException(422, str(error).encode(errors="replace").decode()) from None

    @app.exception_handler(ClientDisconnect)
    async def ignore_disconnect(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=400)  # uvicorn discards it.

    @app.get("/health")
    async def get_health() -> dict[str, Any]:
        return {"status": "ok", "model_loaded": True}

    @app.get("/info", dependencies=[Depends(authorize_request)])
    async def get_info() -> dict[str, Any]:
        return {
            "model_id": metadata.family,
            "device": policy.backend_description,
            "cameras": list(map(get_image_field, metadata.cameras)),
            "state_dim": len(metadata.joint_names),
            "action_dim": len(metadata.joint_names),
            "chunk": stepper.steps,
            "needs_goal": metadata.needs_goal,
            **metadata.model_dump(include={"robot", "joint_names", "units", "fps", "is_simulated"}),
            "knn": metadata.knn.describe_settings() if metadata.knn else None,
        }

    @app.post("/reset", dependencies=[Depends(authorize_request)])
    async def reset_policy() -> dict[str, str]:
        async with lock:
            stepper.reset()
            clients.clear()
        return {"status": "ok"}

    @app.post("/predict", dependencies=[Depends(authorize_request)])
    async def predict_action(request: Request) -> dict[str, Any]:
        body = await _read_body(request)
        async with lock:
            if await request.is_disconnected():
                raise ClientDisconnect
            return await run_in_threadpool(compute_response, body, request)

    return app


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    declared_size = int(request.headers.get("content-length", 0))
    if declared_size <= MAX_REQUEST_BYTES:
        async for data in request.stream():
            body += data
            if len(body) > MAX_REQUEST_BYTES:
                break
    if max(declared_size, len(body)) > MAX_REQUEST_BYTES:
        raise HTTPException(413, f"a request may hold {MAX_REQUEST_BYTES // 2**20} MB")
    return bytes(body)


def _parse_observation(content: Any, metadata: PolicyMetadata) -> Observation:
    fields = validate_document(_RequestFields, content, "the request")
    state = fields.state
    if not state and metadata.knn and not metadata.knn.is_relative:  # Absolute retrieval does not read the state.
        state = [0.0] * len(metadata.joint_names)
    images = {name: _parse_image(content, get_image_field(name)) for name in metadata.cameras}
    goal = _parse_image(content, "goal_rgb") if metadata.needs_goal else None
    return Observation(images, np.array(state or []), to_nanoseconds(fields.stamp or 0), goal=goal, task=fields.task)


def _parse_image(content: dict[str, Any], field: str) -> np.ndarray:
    if not isinstance(text := content.get(field), str):
        raise UnderstudyError(f"the request needs {field}: a PNG or JPEG image in base64")
    with prefix_errors(field):
        try:
            return decode_image_bytes(base64.b64decode(text), cv2.IMREAD_COLOR_RGB)
        except (binascii.Error, ValueError):
            raise UnderstudyError("it is not base64") from None
