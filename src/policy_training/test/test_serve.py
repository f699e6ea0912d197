"""`understudy serve`, against a client that knows only the documented HTTP API."""

import base64
import io

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import fixtures
from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_models.knn.policy import KnnPolicy
from policy_models.load import load_policy
from policy_models.server.environment import create_stepper
from policy_models.stepper import Stepper
from server_fixtures import start_server


def encode_image(image, image_format="PNG"):
    file = io.BytesIO()
    Image.fromarray(image).save(file, image_format)
    return base64.b64encode(file.getvalue()).decode()


VALID_REQUEST = {"top_rgb": encode_image(fixtures.create_image(), "JPEG"), "state": [0, 0, 0]}


@pytest.fixture(scope="module")
def send_request():
    with start_server(fixtures.get_knn_policy()) as send_request:
        yield send_request


def test_http_actions_equal_those_of_the_stepper(send_request):
    assert send_request("/health") == (200, {"status": "ok", "model_loaded": True})
    assert send_request("/info")[1]["cameras"] == ["top_rgb"]
    stepper = Stepper(load_policy(fixtures.get_knn_policy()))
    images = [fixtures.create_image(0.5, step / 20, (720, 1280)) for step in range(4)]
    states = [fixtures.get_joint_positions(step / 20) for step in range(4)]
    # Both loops do nothing else between calls, since a pause would reset the ensemble.
    expected = [
        (stepper.step(Observation({"top": image}, state)), stepper.policy.get_neighbors()[0]["index"])
        for image, state in zip(images, states, strict=True)
    ]
    requests = [
        {"top_rgb": encode_image(image), "state": state.tolist(), "gripper_sensor": [0], "wrist_ft_sensor": None}
        for image, state in zip(images, states, strict=True)
    ]
    for _ in range(2):
        assert send_request("/reset", b"")[0] == 200
        for request, (expected_action, expected_row) in zip(requests, expected, strict=True):
            _, response = send_request("/predict", request)
            assert response["action"] == pytest.approx(expected_action, abs=1e-6)
            assert response["retrieved"][0]["index"] == expected_row


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"{", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        ([], "keys with values"),
        ({"state": [0, 0, 0]}, "needs top_rgb"),
        (VALID_REQUEST | {"top_rgb": str(fixtures.SAMPLE_BAG / "../../docs/demo.jpg")}, "top_rgb"),
        (VALID_REQUEST | {"top_rgb": "é"}, "not base64"),
        (VALID_REQUEST | {"top_rgb": encode_image(np.zeros((1, 9000), np.uint8))}, "limit is 8192"),
        (VALID_REQUEST | {"state": [0, 0]}, "3 finite numbers"),
        (VALID_REQUEST | {"state": [0, 0, float("nan")]}, "state.2"),
        (VALID_REQUEST | {"stamp": -1}, "stamp"),
    ],
    ids=range(10),
)
def test_invalid_request_gets_422_with_the_reason(send_request, body, message):
    status, response = send_request("/predict", body)
    assert status == 422 and message in response["detail"]
    assert send_request("/predict", VALID_REQUEST)[0] == 200


def test_oversized_and_cross_origin_requests_are_refused(send_request):
    assert send_request("/predict", b"{}", {"Content-Length": str(2**30)})[0] == 413
    assert send_request("/predict", VALID_REQUEST, {"Origin": "http://localhost:3000"})[0] == 403
    assert send_request("/info", None, {"Host": "robot.invalid"})[0] == 403


def test_host_other_than_loopback_needs_a_token():
    process = fixtures.run_understudy("serve", "no policy", "--host", "0.0.0.0")
    assert process.returncode == 1 and "needs a token" in process.stderr


def test_vpi_variables_serve_an_npz_bank_behind_a_token(tmp_path):
    encoder = fixtures.get_encoder("dinov3")
    front = fixtures.create_image(0.5, 0, (224, 224))
    wrist = fixtures.create_image(-0.5, 1, (224, 224))
    pixels = torch.tensor((np.array([front, wrist]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    tokens = transformers.AutoModel.from_pretrained(encoder)(pixels.float().permute(0, 3, 1, 2)).last_hidden_state[:, 0]
    query = torch.nn.functional.normalize(tokens).detach().numpy().ravel() / 2**0.5
    rng = np.random.default_rng(0)
    actions = rng.normal(size=(50, 26))
    keys = query + np.linspace(0.02, 0.3, 50)[:, None] * np.linalg.qr(rng.normal(size=(64, 50)))[0].T * 3
    keys /= np.linalg.norm(keys, axis=1, keepdims=True)
    np.savez(tmp_path / "bank.npz", emb=keys, act=actions, epi=np.zeros(50, int))
    neighbors = np.argsort(-keys @ query)[:4]
    weights = np.exp(keys[neighbors] @ query / 0.05)
    first, second = (np.average(actions[neighbors + step], axis=0, weights=weights) for step in (0, 1))
    variables = {
        "VPI_POLICY": "knn",
        "VPI_KNN_DINO": encoder,
        "VPI_KNN_BANK": str(tmp_path / "bank.npz"),
        "VPI_KNN_K": "4",
        "VPI_KNN_WEIGHT": "softmax_cos",
        "VPI_KNN_CHUNK": "2",
        "UNDERSTUDY_TOKEN": "correct",
    }
    assert create_stepper(None, variables, True).steps == 2  # It caches the export, so the server needs no torch.
    with start_server(**variables) as send_request:
        request = {"front_rgb": encode_image(front), "wrist_rgb": encode_image(wrist), "state": [0] * 26}
        assert send_request("/predict", request)[0] == 401
        assert send_request("/reset", b"", {"Authorization": "Bearer wrong"})[0] == 401
        responses = [send_request("/predict", request, {"Authorization": "Bearer correct"})[1] for _ in range(3)]
    ensembled = (first + np.exp(-0.1) * second) / (1 + np.exp(-0.1))
    actual = np.array([response["action"] for response in responses])
    assert actual == pytest.approx(np.array([first, ensembled, ensembled]), abs=0.01)
    assert [neighbor["frame"] for neighbor in responses[0]["retrieved"]] == neighbors.tolist()
    with pytest.raises(UnderstudyError, match="VPI_KNN_K"):
        create_stepper(None, variables | {"VPI_KNN_K": "many"}, True)


@pytest.mark.parametrize(("decay", "expected"), [(0.1, (4 + 2 * np.exp(-0.1) + np.exp(-0.2)) / 2.7235682), (None, 4)])
def test_stepper_ensembles_three_constant_chunks_by_their_age(decay, expected):
    policy = KnnPolicy(fixtures.get_knn_policy())
    levels = iter([1.0, 2.0, 4.0])
    policy.compute_targets = lambda *_: np.full((24, 3), next(levels))
    policy._target_limits = -9, 9
    stepper = Stepper(policy, decay=decay)
    actions = [stepper.step(Observation({"top": fixtures.create_image()}, np.zeros(3))) for _ in range(3)]
    assert actions[2][0] == pytest.approx(expected)
