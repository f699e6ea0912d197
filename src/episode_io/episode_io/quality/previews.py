"""A contact sheet and joint plots, of evenly spaced episodes."""

import itertools
import warnings
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from episode_io.dataset import Dataset, Episode, Stream
from episode_io.formats.writer import FrameIterator
from policy_core.sensors.images import encode_png

CONTACT_SHEET = "contact_sheet.png"
JOINT_PLOTS = "joints.png"
_MAX_EPISODE_COUNT = 12
_TILES_PER_ROW = 8
_TILE_SIZE = (160, 120)


class PreviewRenderer:
    def __init__(self, dataset: Dataset) -> None:
        indices = np.unique(np.linspace(0, len(dataset.episodes) - 1, _MAX_EPISODE_COUNT).round().astype(int))
        self._dataset = dataset
        self._displayed_episodes = {dataset.episodes[i].index: dataset.episodes[i] for i in indices}
        self._rows: dict[tuple[int, Stream], list[np.ndarray]] = defaultdict(list)

    def add_episode(self, episode: Episode, frames: FrameIterator) -> None:
        """Exhausts `frames`."""
        tile_count = _TILES_PER_ROW if episode.index in self._displayed_episodes else 0
        frame_indices = np.linspace(0, len(episode) - 1, tile_count).round().tolist()
        counters: dict[Stream, itertools.count[int]] = defaultdict(itertools.count)
        for stream, image in frames:
            if repeat_count := frame_indices.count(next(counters[stream])):
                tile = cv2.resize(image, _TILE_SIZE, interpolation=cv2.INTER_AREA)
                if stream.is_depth:
                    tile = cv2.applyColorMap(
                        cv2.convertScaleAbs(tile, alpha=255 / max(int(tile.max()), 1)), cv2.COLORMAP_TURBO
                    )
                self._rows[episode.index, stream] += [tile] * repeat_count

    def write_previews(self, directory: Path) -> list[Path]:
        self._plot_joints(directory / JOINT_PLOTS)
        rows = {key: np.hstack(tiles) for key, tiles in sorted(self._rows.items()) if len(tiles) == _TILES_PER_ROW}
        for (index, stream), row in rows.items():
            cv2.rectangle(row, (0, 0), (_TILE_SIZE[0], 18), (0, 0, 0), cv2.FILLED)
            cv2.putText(row, f"{index} {stream}", (4, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3, 1, cv2.LINE_AA)
        if not rows:
            return [directory / JOINT_PLOTS]
        (directory / CONTACT_SHEET).write_bytes(encode_png(np.vstack(list(rows.values()))))
        return [directory / CONTACT_SHEET, directory / JOINT_PLOTS]

    def _plot_joints(self, path: Path) -> None:
        from matplotlib.figure import Figure

        names = self._dataset.joint_names
        columns = min(len(names), 4)
        rows = -(-len(names) // columns)
        figure = Figure(figsize=(max(3.4 * columns, 6), 2 * rows + 0.6))
        figure.subplots_adjust(0.06, 0.4 / figure.get_figheight(), 0.98, 1 - 0.6 / figure.get_figheight(), 0.25, 0.45)
        figure.suptitle("State (solid) and action (dotted) over seconds, one color per episode", y=0.995, va="top")
        for joint, name in enumerate(names):
            axes = figure.add_subplot(rows, columns, joint + 1)
            axes.set_title(name, fontsize=9, parse_math=False)
            for color_index, episode in enumerate(self._displayed_episodes.values()):
                for values, style in (episode.state, "-"), (episode.action, ":"):
                    axes.plot(
                        np.arange(len(episode)) / episode.fps, values[:, joint], style, color=f"C{color_index}", lw=0.8
                    )
        with warnings.catch_warnings(action="ignore"):  # about glyphs that the font lacks
            figure.savefig(path)
