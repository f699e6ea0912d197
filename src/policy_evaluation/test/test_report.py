"""The metrics and the HTML report, on synthetic predictions."""

from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest

import fixtures
from episode_io.dataset import Episode
from policy_core.chunk import Chunk
from policy_core.errors import UnderstudyError
from policy_evaluation.metrics import EpisodePredictions, EvaluationResult
from policy_evaluation.report.report import ReportEntry, ReportWriter
from policy_models.knn.config import KnnConfig

METADATA = SimpleNamespace(features=[], knn=KnnConfig.create_reference(20), fps=20, units="rad")


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def create_cubic_result(name="p", joint_names=("a", "b"), label="episode 0"):
    """Joint a follows t^3. From frame 30 on, every chunk is 0.1 too high in joint b."""
    times = np.arange(41) / 20
    positions = np.column_stack([times**3, 0 * times])
    steps = np.arange(8)
    frame_indices = np.arange(0, 40, 2)
    chunks = [
        Chunk(0, steps / 20, positions[np.minimum(frame + steps, 40)] + (0, 0.1 if frame >= 30 else 0))
        for frame in frame_indices
    ]
    episode = Episode(0, 20, positions, positions)
    latencies = np.full(20, 0.004)
    predictions = EpisodePredictions(
        label, episode, frame_indices, chunks, latencies, lambda _: [fixtures.create_image()]
    )
    return EvaluationResult(name, METADATA, list(joint_names), [predictions], 8)


def test_metrics_equal_their_closed_form():
    result = create_cubic_result()
    metrics = result.compute_metrics()
    assert result.compute_joint_errors("policy") == pytest.approx([0, 0.1 * 5 / 20])
    assert metrics["chunk_l1"] == pytest.approx(0.0125)
    assert result.compute_step_errors("stay_still")[0] == 0
    assert metrics["latency_ms"]["median"] == pytest.approx(4)
    assert metrics["jerk_rms"]["recorded"] == pytest.approx(6 / 2**0.5)


@pytest.mark.parametrize("command", ["eval", "replay", "rollout"])
def test_report_escapes_names_and_is_self_contained(tmp_path, command):
    name = '"><script>alert(1)</script><img src=x>{{ 7 * 7 }}'
    result = create_cubic_result(name, (f"{name} joint", "b"), f"{name} episode")
    ReportWriter(tmp_path / "r.html").write_report(command, name, [ReportEntry(result, {"failures": {name: name}})])
    page = ParsedPage(tmp_path / "r.html")
    assert name in page.texts and f"{name} joint" in page.texts and "most in b" in "".join(page.texts)
    links = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert links and all(link.startswith("data:image/jpeg") for link in links)
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}


def test_report_writer_refuses_an_existing_file(tmp_path):
    (tmp_path / "r.html").touch()
    with pytest.raises(UnderstudyError, match="exists"):
        ReportWriter(tmp_path / "r.html")
