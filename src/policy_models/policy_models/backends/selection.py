"""Selects the fastest inference backend whose accuracy has been verified."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from policy_core.errors import UnderstudyError
from policy_models.backends.artifact import ModelArtifact
from policy_models.backends.devices import has_bf16, has_cuda
from policy_models.backends.export import export_model
from policy_models.backends.openvino_runtime import compile_for_cpu, list_native_precisions
from policy_models.backends.precision import PrecisionResult
from policy_models.backends.timing import FastestBackendRecord, measure_durations

_MIN_COSINE = 0.98
_MIN_COMPARED_DURATION = 0.01
"""Seconds per call. Loading the other backends takes seconds, which a faster model would not repay."""
_TIMING_MARGIN = 1.05
"""Within this factor of the fastest, the earlier backend is selected, so that noise does not decide."""
_UNCALIBRATED = "has passed no trial on validation frames, which `understudy calibrate` runs"

ModelFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class InferenceBackend:
    name: str
    """Such as `OpenVINO int8`. It is a key of `trials` in policy.json."""
    run: ModelFunction
    cosine: float
    """The minimum cosine similarity to the artifact's `expected_outputs`."""
    details: tuple[str, ...] = ()
    """Its calibration result, and why faster backends were skipped."""

    @property
    def is_cuda(self) -> bool:
        return self.name.startswith("CUDA")

    def encode_rows(self, rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """`map(self.run, rows)` for an encoder. On a GPU, it runs in batches and yields float16."""
        if not self.is_cuda:
            return map(self.run, rows)
        from policy_models.backends.device_runner import encode_in_batches

        return encode_in_batches(self.run, rows)

    def __str__(self) -> str:
        return f"{self.name} ({'; '.join([f'cosine to fp32 {self.cosine:.4f}', *self.details])})"


def is_full_precision(backend_name: str) -> bool:
    return backend_name.endswith("f32")


def list_backend_names(artifact: ModelArtifact) -> list[str]:
    """The backends that this machine has for `artifact`, in their usual order of speed."""
    return list(_get_factories(artifact))


def create_backends(
    artifact: ModelArtifact, names: Iterable[str], skip_reasons: list[str] | None = None
) -> Iterator[InferenceBackend]:
    """Yield those of `names` that reproduce `artifact.expected_outputs`. For the others, append to `skip_reasons`."""
    factories = _get_factories(artifact)
    skip_reasons = [] if skip_reasons is None else skip_reasons
    for name in names:
        try:
            run = factories[name]()
            outputs = np.stack([run(values) for values in artifact.validation_inputs])
            cosine = _compute_min_cosine(outputs, artifact.expected_outputs)
        except UnderstudyError:
            raise
        except Exception as error:  # The export of an arbitrary backbone can raise any exception.
            skip_reasons.append(f"{name} failed: {type(error).__name__} {' '.join(str(error).split())[:120]}")
            continue
        if cosine >= _MIN_COSINE:
            yield InferenceBackend(name, run, cosine)
        else:
            skip_reasons.append(f"{name} is inaccurate (cosine {cosine:.4f})")


def select_backend(
    artifact: ModelArtifact, reduced_precision: bool = True, results: Mapping[str, PrecisionResult] | None = None
) -> InferenceBackend:
    """The fastest backend that reproduces `artifact.expected_outputs`.

    Args:
        reduced_precision: Whether to consider int8 and 16-bit backends.
        results: By backend name. If provided, a reduced precision needs an acceptable result, and must be about as
            close to fp32 on this machine as it was during calibration.
    """
    skip_reasons: list[str] = []

    def is_allowed(name: str) -> bool:
        if is_full_precision(name) or not reduced_precision or results is None:
            return is_full_precision(name) or reduced_precision
        if name in results and results[name].is_acceptable:
            return True
        skip_reasons.append(f"{name} {results.get(name, _UNCALIBRATED)}")
        return False

    def is_as_calibrated(backend: InferenceBackend) -> bool:
        result = results.get(backend.name) if results else None
        if result and 1 - backend.cosine > 2 * (1 - result.cosine) + 1e-5:
            skip_reasons.append(f"{backend.name} is less accurate on this machine than where it was calibrated")
            return False
        return True

    names = list(filter(is_allowed, list_backend_names(artifact)))
    record = FastestBackendRecord(artifact, names)
    fastest_name = record.read_name()
    ordered_names = sorted(names, key=lambda name: name != fastest_name)
    candidates = filter(is_as_calibrated, create_backends(artifact, ordered_names, skip_reasons))
    if not (backend := next(candidates, None)):
        raise UnderstudyError(f"The policy does not reproduce its sample outputs: {'; '.join(skip_reasons)}")
    values = artifact.validation_inputs[0]
    if not fastest_name and measure_durations([backend.run], values)[0] > _MIN_COMPARED_DURATION:
        backends = [backend, *candidates]
        durations = np.array(measure_durations([candidate.run for candidate in backends], values))
        backend = backends[(durations <= _TIMING_MARGIN * durations.min()).argmax()]
        record.write_name(backend.name)
    if backend.name != names[0] and backend.name == record.read_name():
        skip_reasons.append("measured as the fastest on this machine")
    result = results.get(backend.name) if results else None
    return replace(backend, details=(*([str(result)] if result else []), *skip_reasons))


def _compute_min_cosine(actual: np.ndarray, expected: np.ndarray) -> float:
    """The minimum over the first two axes (samples and cameras) of the cosine similarity along the others."""
    actual = actual.reshape(*expected.shape[:2], -1).astype(float)
    expected = expected.reshape(actual.shape).astype(float)
    norms = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    return float(((actual * expected).sum(-1) / norms).min())


def _get_factories(artifact: ModelArtifact) -> dict[str, Callable[[], ModelFunction]]:
    """By backend name, in their usual order of speed."""

    def create_eager_runner() -> ModelFunction:
        from policy_models.backends.eager import run_eagerly

        return functools.partial(run_eagerly, artifact.module)

    def create_cuda_runner(uses_bf16: bool) -> ModelFunction:
        from policy_models.backends.device_runner import DeviceRunner

        return DeviceRunner(artifact, "cuda", uses_bf16)

    def create_openvino_runner(uses_int8: bool, precision: str) -> ModelFunction:
        return compile_for_cpu(export_model(artifact, uses_int8), precision)

    factories: dict[str, Callable[[], ModelFunction]] = {}
    if has_cuda():
        if has_bf16():
            factories["CUDA bf16"] = functools.partial(create_cuda_runner, True)
        factories["CUDA f32"] = functools.partial(create_cuda_runner, False)
    precisions = list_native_precisions()
    if artifact.calibration_inputs is not None:
        factories["OpenVINO int8"] = functools.partial(create_openvino_runner, True, precisions[0])
    for precision in precisions:
        factories[f"OpenVINO {precision}"] = functools.partial(create_openvino_runner, False, precision)
    factories["torch f32"] = create_eager_runner
    return {
        name: factory for name, factory in factories.items() if is_full_precision(name) or not artifact.is_fp32_only
    }
