import importlib
import inspect
import pkgutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import fixtures
import policy_models
from policy_models.backends import export, selection
from policy_models.backends.eager import run_eagerly
from policy_models.backends.precision import PrecisionResult
from policy_models.backends.selection import select_backend
from policy_models.encoders.model import Encoder, compute_spatial_softmax, load_backbone
from policy_models.encoders.storage import read_encoder, write_encoder

SAMPLES = np.array([[fixtures.create_image(goal, size=(224, 224))] for goal in np.linspace(-0.6, 0.6, 8)])


@pytest.fixture(autouse=True)
def disable_cuda(monkeypatch):
    monkeypatch.setattr(selection, "has_cuda", lambda: False)


def create_artifact(directory, architecture="dinov2", grid_size=4):
    pooling = "keypoints" if architecture == "resnet" else "grid"
    encoder = Encoder(load_backbone(fixtures.get_encoder(architecture)), pooling, grid_size)
    return read_encoder(directory, write_encoder(directory, encoder, architecture, SAMPLES))


@pytest.mark.parametrize("architecture", ["dinov2", "dinov3", "resnet"])
def test_openvino_is_selected_and_matches_torch(tmp_path, architecture):
    artifact = create_artifact(tmp_path, architecture)
    exact_backend = select_backend(artifact, reduced_precision=False)
    assert (exact_backend.name, select_backend(artifact).name) == ("OpenVINO f32", "OpenVINO int8")
    assert exact_backend.run(SAMPLES[1]) == pytest.approx(run_eagerly(artifact.module, SAMPLES[1]), abs=1e-3)


def test_slow_backend_loses_to_a_faster_one_and_the_result_is_remembered(tmp_path, monkeypatch):
    artifact = create_artifact(tmp_path, "resnet")
    compile_for_cpu = selection.compile_for_cpu
    compiled_models = []

    def compile_slow_model(model, precision):
        compiled_models.append(run := compile_for_cpu(model, precision))
        return lambda values: time.sleep(0.1) or run(values)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(selection, "compile_for_cpu", compile_slow_model)
    for _ in range(2):
        backend = select_backend(artifact, reduced_precision=False)
        assert backend.name == "torch f32" and "measured as the fastest" in str(backend)
    assert len(compiled_models) == 1


def test_export_cache_key_covers_every_torch_module():
    names = [module.name for module in pkgutil.walk_packages(policy_models.__path__, "policy_models.")]
    classes = [cls for name in names for _, cls in inspect.getmembers(importlib.import_module(name), inspect.isclass)]
    defining_modules = {cls.__module__ for cls in classes if issubclass(cls, torch.nn.Module)} & set(names)
    assert defining_modules and defining_modules <= set(export.MODEL_MODULES) <= set(names)


def test_inaccurate_backend_is_skipped_and_named(tmp_path, monkeypatch):
    quantize_model = export.quantize_model

    def quantize_on_gray_images(model, inputs, is_transformer):
        return quantize_model(model, np.full_like(inputs, 116), is_transformer)

    monkeypatch.setattr(export, "quantize_model", quantize_on_gray_images)
    backend = select_backend(create_artifact(tmp_path, grid_size=2))
    assert backend.name != "OpenVINO int8" and "OpenVINO int8 is inaccurate" in str(backend)


@pytest.mark.parametrize(
    ("result", "skip_reason"),
    [
        (None, "int8 has passed no trial on validation frames"),
        (PrecisionResult(relative_error_change=0.021, cosine=0.99), "int8 changes the validation error by 2.1%"),
        (PrecisionResult(relative_error_change=0, cosine=1), "int8 is less accurate on this machine"),
        (PrecisionResult(relative_error_change=0.019, cosine=0.98), ""),
    ],
)
def test_reduced_precision_needs_an_acceptable_result(tmp_path, result, skip_reason):
    backend = select_backend(create_artifact(tmp_path, "resnet"), True, {"OpenVINO int8": result} if result else {})
    assert backend.name == ("OpenVINO f32" if skip_reason else "OpenVINO int8") and skip_reason in str(backend)


def test_encoder_excludes_register_tokens_from_patches():
    encoder = Encoder(load_backbone(fixtures.get_encoder("dinov3")), "grid")
    pixels = (torch.tensor(SAMPLES[0]).permute(0, 3, 1, 2) - encoder.mean) / encoder.std
    expected = encoder.backbone(pixels).last_hidden_state[:, 5:].detach().numpy()
    assert run_eagerly(encoder, SAMPLES[0]) == pytest.approx(expected, abs=1e-5)


def test_telemetry_library_is_never_imported():
    code = (
        "import sys, policy_models.backends.selection, nncf; "
        "print([name for name, module in sys.modules.items() if module and 'no_telem' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "[]"


def test_spatial_softmax_gives_x_and_y_per_channel():
    feature_maps = torch.zeros(1, 2, 3, 5)
    feature_maps[0, 0, 0, 4] = 50
    feature_maps[0, 1, 2, 1] = 50
    assert compute_spatial_softmax(feature_maps)[0].tolist() == pytest.approx([1, -1, -0.5, 1])
