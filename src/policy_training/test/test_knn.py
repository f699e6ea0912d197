"""Training, inference and evaluation of kNN policies."""

import html
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import fixtures
from episode_io.read import read_dataset
from fixtures import create_image, get_joint_positions, get_knn_policy
from policy_core.chunk import Observation
from policy_core.errors import UnderstudyError
from policy_core.robot.schema import RobotConfig
from policy_core.sensors.images import preprocess_image
from policy_evaluation.evaluate import evaluate_policies
from policy_models.adapter import RobotPolicyAdapter
from policy_models.knn.policy import KnnPolicy


def test_reference_preset_equals_an_independent_vinn(reference_policy):
    model = transformers.AutoModel.from_pretrained(fixtures.get_encoder())
    episodes = read_dataset(fixtures.get_dataset()).episodes

    @torch.no_grad()
    def embed_images(images):
        pixels = np.array([preprocess_image(image) for image in images]) / 255
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        tokens = model(torch.tensor(pixels).float().permute(0, 3, 1, 2)).last_hidden_state[:, 0]
        return torch.nn.functional.normalize(tokens.double()).numpy()

    keys = np.concatenate([embed_images(episode.read_frames("top")) for episode in episodes[:6]])
    window_indices = np.minimum(np.arange(40)[:, None] + np.arange(24), 39)
    windows = np.concatenate([episode.action[window_indices] for episode in episodes[:6]])
    query = episodes[7].read_frame("top", 38)
    distances = np.sqrt(2 - 2 * keys @ embed_images([query])[0])
    neighbors = np.argsort(distances)[:32]
    expected = np.average(windows[neighbors], axis=0, weights=np.exp(-distances[neighbors]))

    policy = KnnPolicy(reference_policy, reduced_precision=False)
    chunk = policy.predict(Observation({"top": query}, np.zeros(3), stamp=5))
    assert chunk.positions == pytest.approx(expected, abs=1e-4)
    assert chunk.stamp == 5 and chunk.times == pytest.approx(np.arange(24) / 20)


def test_default_policy_uses_the_image():
    """Every demonstration starts from the same state, so only the image determines the direction."""
    policy = KnnPolicy(get_knn_policy())
    for goal in -0.5, 0.5:
        policy.reset()
        chunk = policy.predict(Observation({"top": create_image(goal)}, get_joint_positions(0)))
        assert chunk.positions[-1] == pytest.approx(get_joint_positions(1.2, goal), abs=0.2)


def test_targets_stay_near_the_demonstrated_range_for_any_state():
    chunk = KnnPolicy(get_knn_policy()).predict(Observation({"top": create_image()}, np.array([50.0, -50, 50])))
    assert (np.abs(chunk.positions - 0.2) <= 1.2 * 0.6 * np.array([1, 0.6, 0.3]) + 1e-6).all()


def test_velocity_input_is_independent_of_the_call_rate():
    policy = KnnPolicy(get_knn_policy())
    images = {"top": create_image()}

    def predict_while_moving(rate):
        policy.reset()
        for time in np.arange(-rate, 1) / rate:
            chunk = policy.predict(Observation(images, 0.4 + np.full(3, 0.1 * time), fixtures.T0 + int(time * 1e9)))
        return chunk.positions

    at_rest = policy.predict(Observation(images, np.full(3, 0.4))).positions
    moving = predict_while_moving(20)
    assert predict_while_moving(7) == pytest.approx(moving, abs=1e-4) and np.abs(moving - at_rest).max() > 1e-3


def test_eval_scores_the_held_out_episodes_and_the_baselines():
    dataset = read_dataset(fixtures.get_dataset())
    metrics = evaluate_policies([get_knn_policy()], dataset)
    differences = [
        episode.action[min(frame + step, 39)] - episode.state[frame]
        for episode in dataset.episodes[6:]
        for frame in range(40)
        for step in range(8)
    ]
    assert metrics["episodes"] == [6, 7]
    assert metrics["stay_still"]["chunk_l1"] == pytest.approx(np.abs(differences).mean())
    assert max(metrics["chunk_l1"], metrics["constant_velocity"]["chunk_l1"]) < metrics["stay_still"]["chunk_l1"] / 2


def test_eval_compares_policies_over_the_same_steps(reference_policy, tmp_path):
    default_policy = get_knn_policy()
    options = "--beside", reference_policy, "--report", tmp_path / "r.html"
    metrics = fixtures.call_command("eval", default_policy, fixtures.get_dataset(), *options)
    expected = evaluate_policies([reference_policy], read_dataset(fixtures.get_dataset()))["chunk_l1"]
    compared_error = metrics["beside"][str(reference_policy)]["chunk_l1"]
    assert compared_error == pytest.approx(expected, rel=1e-3) != metrics["chunk_l1"]
    page = html.unescape((tmp_path / "r.html").read_text())
    assert all(f">{text}<" in page for text in (default_policy, reference_policy, *fixtures.JOINTS))


def test_eval_refuses_episodes_that_were_trained_on(tmp_path):
    directory = tmp_path / "policy"
    fixtures.call_command(
        "train", "knn_vinn", fixtures.get_dataset(), "--out", directory, "--holdout", 0, "--no-images"
    )
    process = fixtures.run_understudy("eval", directory, fixtures.get_dataset())
    assert (process.returncode, process.stdout) == (1, "")
    assert "--holdout" in process.stderr and "Traceback" not in process.stderr


def test_policy_with_another_encoder_is_refused(tmp_path):
    directory = shutil.copytree(get_knn_policy(), tmp_path / "policy")
    shutil.copy(Path(fixtures.get_encoder(seed=1), "model.safetensors"), directory / "encoder")
    with pytest.raises(UnderstudyError, match="not the encoder that the policy was trained with"):
        KnnPolicy(directory)


def test_policy_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UnderstudyError, match="newer Understudy"):
        KnnPolicy(tmp_path)


GRIP_JOINT = fixtures.create_robot_document()["groups"]["hand"]["joints"]["grip"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "other"}, "trained for tiny, not other"),
        ({"fps": 30}, "20 fps"),
        ({"cameras": {"side": {"topic": "/side"}}}, "no camera with the name or alias top"),
        ({"cameras__top__crop": [0, 0, 50, 50]}, "crops camera top"),
        ({"groups__hand__joints": {"claw": GRIP_JOINT}}, "no joint grip"),
        ({"groups__arm__joints__shoulder__position": [-0.01, 0.01]}, "far outside"),
    ],
)
def test_adapter_refuses_a_policy_for_another_robot(changes, message):
    with pytest.raises(UnderstudyError, match=message):
        RobotPolicyAdapter(get_knn_policy(), fixtures.create_robot(**changes), is_simulated=False)


def test_adapter_matches_joints_and_cameras_by_name():
    document = fixtures.create_robot_document(cameras={"eye": {"topic": "/eye", "alias": "top"}})
    document["groups"] = dict(reversed(document["groups"].items()))
    state = get_joint_positions(1)
    image = create_image()
    adapter = RobotPolicyAdapter(get_knn_policy(), RobotConfig.model_validate(document), is_simulated=False)
    expected = KnnPolicy(get_knn_policy()).predict(Observation({"top": image}, state)).positions
    assert (adapter.predict(Observation({"eye": image}, state[[2, 0, 1]])).positions == expected[:, [2, 0, 1]]).all()


def test_baselines_on_a_real_dataset_have_their_known_errors(tmp_path):
    dataset = fixtures.get_real_data("lerobot-v21-so101-cloth")
    fixtures.call_command("train", "knn_vinn", dataset, "--out", tmp_path / "policy", "--holdout", 5, "--no-images")
    metrics = fixtures.call_command("eval", tmp_path / "policy", dataset)
    assert metrics["stay_still"] == pytest.approx({"first_action_l1": 6.19, "chunk_l1": 27.34}, abs=0.005)
    assert metrics["chunk_l1"] < 18 and metrics["constant_velocity"]["chunk_l1"] == pytest.approx(19.2, abs=0.05)
