"""Encoder fine-tuning, masks and `compare`."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import fixtures
from episode_io.media.masks import read_mask, write_mask
from episode_io.media.video import read_video
from episode_io.read import read_dataset
from policy_core.errors import UnderstudyError
from policy_core.sensors.images import preprocess_image
from policy_models.backends.eager import run_eagerly
from policy_models.encoders.model import Encoder, load_backbone
from policy_training.cli.train import run_training
from policy_training.data.augmentations import add_border_clutter
from policy_training.data.masking import create_masks, write_overlay
from policy_training.data.split import DatasetSplit
from policy_training.encoders.contrastive import Byol, compute_byol_loss, compute_nt_xent_loss
from policy_training.encoders.data_module import ContrastiveDataModule
from policy_training.knn.compare import Comparison


@pytest.fixture(scope="module")
def masked_dataset(tmp_path_factory):
    """The bright bar is the foreground."""
    dataset = read_dataset(shutil.copytree(fixtures.get_dataset(), tmp_path_factory.mktemp("masked") / "data"))
    for episode in dataset.episodes:
        for index, image in enumerate(episode.read_frames("top")):
            write_mask(episode.get_mask_path("top", index), image[..., 0] > 200)
    return dataset


@pytest.fixture
def data_module(masked_dataset):
    return ContrastiveDataModule(DatasetSplit.from_dataset(masked_dataset, 2), 56, is_plain=False, bank_row_count=20)


def test_losses_equal_their_closed_form():
    projections = torch.eye(3).expand(2, 3, 3)
    mask = torch.eye(3, dtype=torch.bool)
    assert float(compute_nt_xent_loss(7 * projections, mask)) == pytest.approx(math.log(1 + 4 * math.exp(-5)), rel=1e-4)
    mask[[0, 1], [1, 0]] = True
    expected = (2 * math.log(1 + 2 * math.exp(-5)) + math.log(1 + 4 * math.exp(-5))) / 3
    assert float(compute_nt_xent_loss(projections, mask)) == pytest.approx(expected, rel=1e-4)
    predictions = torch.tensor([[[1.0, 0]], [[0, 2]]])
    targets = torch.tensor([[[0.0, -1]], [[3, 0]]])
    assert float(compute_byol_loss(predictions, targets)) == pytest.approx((0 + 4) / 2)


def test_close_frames_of_one_episode_are_not_negatives(data_module):
    views, _ = data_module.sample_batch(np.random.default_rng(0), 8, np.s_[:], 0)
    episode_indices = np.random.default_rng(0).integers(len(data_module), size=8) // 14
    assert views.images.shape == (1, 2, 8, 56, 56, 3)
    assert (views.false_negative_mask.numpy() == (episode_indices[:, None] == episode_indices)).all()


def test_byol_target_follows_the_online_network_at_a_decaying_rate(data_module):
    views, _ = data_module.sample_batch(np.random.default_rng(0), 8, np.s_[:], 0)
    model = Byol(Encoder(load_backbone(fixtures.get_encoder()), "cls"))
    model.online.projector[0].bias.data = torch.ones(1024)
    model.target.projector[0].bias.data = torch.zeros(1024)
    for progress in 0, 1:
        model.compute_loss(views, progress)
        assert float(model.target.projector[0].bias[0]) == pytest.approx(0.004)


def test_background_swap_preserves_the_foreground(masked_dataset, data_module):
    rng = np.random.default_rng(0)
    image = preprocess_image(masked_dataset.episodes[3].read_frame("top", 0))  # Row 42. Its bar is in columns 118-154.
    is_changed = np.array([(data_module._augment_background(42, rng) != image).any(axis=2) for _ in range(40)])
    assert 10 < is_changed[:, 70:150, 60:100].any(axis=(1, 2)).sum() < 30
    assert not is_changed[:, 70:150, 122:148].any()


def test_border_clutter_preserves_the_center():
    rng = np.random.default_rng(0)
    black = np.zeros((224, 224, 3), np.uint8)
    images = np.array([add_border_clutter(black, black + 1, rng) for _ in range(200)])
    assert not images[:, 56:168, 56:168].any() and images.any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize(("objective", "architecture"), [("infonce", "dinov2"), ("byol", "dinov3")])
def test_fine_tuning_changes_only_the_last_two_blocks(masked_dataset, tmp_path, monkeypatch, objective, architecture):
    errors = iter([3.0, 2.0, 1.0])
    monkeypatch.setattr(ContrastiveDataModule, "compute_validation_error", lambda *_: next(errors))
    config = transformers.AutoConfig.from_pretrained(fixtures.get_encoder(architecture)).to_dict()
    config = {key: value for key, value in config.items() if not key.startswith(("out_", "stage_"))}
    before = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**config | {"num_hidden_layers": 3}))
    before.save_pretrained(tmp_path / "frozen")
    options = {"encoder": str(tmp_path / "frozen"), "objective": objective, "steps": 4, "batch": 4}
    run_training("encoder", masked_dataset.root, tmp_path / "tuned", holdout=2, **options)
    after = transformers.AutoModel.from_pretrained(tmp_path / "tuned").state_dict()
    changed_keys = [key for key, value in before.state_dict().items() if not torch.equal(value, after[key])]
    assert {key.partition("layer.")[2][:1] for key in changed_keys} == {"1", "2"}
    with pytest.raises(UnderstudyError, match="trained on some of the held-out"):
        Comparison(DatasetSplit.from_dataset(masked_dataset, 3), 4, 0).compute_tables(str(tmp_path / "tuned"), False)


def test_fine_tuning_that_raises_the_error_returns_the_initial_encoder(masked_dataset, tmp_path):
    options = "--encoder", fixtures.get_encoder(), "--steps", 4, "--batch", 4, "--learning-rate", 1
    result = fixtures.call_command("train", "encoder", masked_dataset.root, "--out", tmp_path / "tuned", *options)
    assert not result["improved"] and result["best"]["held_out_error"] > result["initial_error"]
    before, after = (load_backbone(str(x)).state_dict() for x in (fixtures.get_encoder(), tmp_path / "tuned"))
    assert all(torch.equal(value, after[key]) for key, value in before.items())


def test_shared_crop_keeps_the_foreground_at_one_position_in_both_views(masked_dataset):
    def compute_median_offset(shares_crop):
        data = ContrastiveDataModule(DatasetSplit.from_dataset(masked_dataset, 2), 56, True, 20, shares_crop)
        views, _ = data.sample_batch(np.random.default_rng(0), 32, np.s_[:], 0)
        columns = views.images[0].float().mean(dim=(2, 4))
        is_bright = (columns > (columns.amax(2, keepdim=True) + columns.amin(2, keepdim=True)) / 2).float()
        return float(torch.sub(*(is_bright @ torch.arange(56.0) / is_bright.sum(2))).abs().nanmedian())

    assert compute_median_offset(True) < 1 < 3 < compute_median_offset(False)


def test_compare_matches_an_independent_retrieval(masked_dataset):
    comparison = Comparison(DatasetSplit.from_dataset(masked_dataset, 2), 4, 0)
    tables = comparison.compute_tables(fixtures.get_encoder(), include_mask_pooled=True)
    policy_tables = comparison.compute_tables(str(fixtures.get_knn_policy()), include_mask_pooled=False)
    encoder = Encoder(load_backbone(fixtures.get_encoder()), "cls")

    def embed_episodes(episodes):
        images = np.array([preprocess_image(image) for episode in episodes for image in episode.read_frames("top", 4)])
        tokens = run_eagerly(encoder, images)[:, 0]
        actions = np.concatenate([episode.action[::4] for episode in episodes])
        return tokens / np.linalg.norm(tokens, axis=1, keepdims=True), actions

    keys, actions = embed_episodes(masked_dataset.episodes[:6])
    queries, recorded_actions = embed_episodes(masked_dataset.episodes[6:])
    predictions = [
        np.average(actions[neighbors], axis=0, weights=np.exp(keys[neighbors] @ query / 0.05))
        for neighbors, query in zip(np.argsort(-queries @ keys.T, axis=1)[:, :32], queries, strict=True)
    ]
    assert tables["l1_by_k"]["32"] == pytest.approx(np.abs(predictions - recorded_actions).mean(), rel=0.1)
    assert tables["mask_pooled"]["0"] == pytest.approx(tables["l1_disturbed"]["clean"]) != tables["mask_pooled"]["2"]
    assert len(set(tables["l1_disturbed"].values())) == 4 and policy_tables["l1_by_k"]["8"] < tables["l1_by_k"]["8"]


def test_segmenter_masks_are_written_and_appear_in_the_overlay(masked_dataset, tmp_path):
    config = transformers.SegformerConfig(
        depths=[1] * 4,
        hidden_sizes=[8] * 4,
        num_attention_heads=[1] * 4,
        decoder_hidden_size=8,
        id2label={0: "wall", 1: "bar"},
    )
    model = transformers.SegformerForSemanticSegmentation(config)
    model.decode_head.classifier.bias.data = torch.tensor([0.0, 99])
    model.save_pretrained(tmp_path / "model")
    transformers.SegformerImageProcessor(size=64).save_pretrained(tmp_path / "model")
    dataset = read_dataset(shutil.copytree(masked_dataset.root, tmp_path / "data"))
    dataset = replace(dataset, episodes=dataset.episodes[:1])
    mask_path = dataset.episodes[0].get_mask_path("top", 5)
    mask_path.unlink()
    with pytest.raises(UnderstudyError, match="It has: wall, bar"):
        create_masks(dataset, None, str(tmp_path / "model"), ["hook"], 0.5, False)
    assert create_masks(dataset, None, str(tmp_path / "model"), ["bar"], 0.5, False)["written"] == 1
    assert read_mask(mask_path, (96, 128)).all()
    write_overlay(dataset, None, 0, tmp_path / "overlay.mp4", False)
    frames = np.array(list(read_video(tmp_path / "overlay.mp4", 0, 20, 40)))
    assert frames[5, 5, 100, 1] > 140 and frames[20, 5, 100, 1] < 100
