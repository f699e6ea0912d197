"""Splits a bag into episodes, and samples every stream at the robot's frame rate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bag_to_episodes.alignment.features import compute_sensor_coverage, sample_command_sources, sample_features
from bag_to_episodes.alignment.frames import MessageIndices
from bag_to_episodes.alignment.index import BagIndex
from bag_to_episodes.alignment.state_cleaning import clean_states
from bag_to_episodes.alignment.target_checks import (
    drop_distant_commands,
    find_missing_goals,
    find_target_errors,
    require_in_range,
)
from bag_to_episodes.alignment.targets import sample_targets
from bag_to_episodes.alignment.time_series import compute_coverage, compute_rate, find_nearest_indices
from episode_io.dataset import Episode, VectorFeature, compute_next_states
from policy_core.errors import UnderstudyError
from policy_core.files.tables import MAX_SECONDS
from policy_core.markers import EpisodeInterval, Outcome, find_episode_intervals
from policy_core.robot.angles import compute_centering_shift
from policy_core.robot.topics import POLICY_SOURCE
from policy_core.stamps import SECOND

MIN_FRAMES = 3


@dataclass(frozen=True)
class EpisodeSegment:
    episode: Episode
    """Without its images."""
    message_indices: MessageIndices
    checksums: np.ndarray
    """(frames,) of the first camera's images."""
    is_rollout: bool
    outcome: Outcome | None


def _concatenate_stamps(episode_stamps: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The concatenation, and every episode's rows in it."""
    stamps = np.concatenate(episode_stamps)
    return stamps, np.split(np.arange(len(stamps)), np.cumsum(list(map(len, episode_stamps)))[:-1])


class Alignment:
    def __init__(self, index: BagIndex) -> None:
        robot = index.topics.robot
        self._index = index
        self._robot = robot
        self._cleaned_states = clean_states(index, robot)
        self.warnings = index.warnings + self._cleaned_states.warnings
        self.errors: list[str] = []
        """Set by `create_segments`: why the states or actions are wrong."""
        self.missing_goals: list[str] = []
        """Set by `create_segments`: grippers that move without a recorded command."""
        self._camera_stamps = {stream: np.asarray(series.stamps) for stream, series in index.cameras.items()}
        for name in robot.groups:
            self._check_group(name)
        for stream, series in index.cameras.items():
            if series.dropped_count:
                self.warnings.append(
                    f"camera {stream}: dropped {series.dropped_count} frames with a repeated or older stamp"
                )
            if len(series.stamps) < MIN_FRAMES:
                raise UnderstudyError(f"camera {stream} has only {len(series.stamps)} frames with distinct stamps")
            if (rate := compute_rate(self._camera_stamps[stream])) < 0.9 * robot.fps:
                self.warnings.append(f"camera {stream} ran at {rate:.1f} Hz, so at {robot.fps} fps its frames repeat")

    def _check_group(self, name: str) -> None:
        group = self._robot.groups[name]
        is_missing = np.isnan(self._index.states[name].values).all(axis=0)
        if missing_joints := np.array(list(group.joints))[is_missing].tolist():
            raise UnderstudyError(
                f"{self._index.topics.states[name]} gives no position for {', '.join(missing_joints)}"
            )
        self.warnings += drop_distant_commands(name, group, self._index.commands[name])

    def create_segments(self) -> list[EpisodeSegment]:
        """Every stream is sampled once, for all the episodes together."""
        camera_stamps = next(iter(self._camera_stamps.values()))
        intervals, warnings = find_episode_intervals(self._index.markers, camera_stamps[0], camera_stamps[-1])
        self.warnings += warnings
        if not (episode_stamps := self._split_at_gaps(list(self._generate_sample_stamps(intervals, camera_stamps)))):
            return []
        stamps, episode_rows = _concatenate_stamps(episode_stamps)
        states, targets = self._sample_joints(stamps, episode_rows)
        features = sample_features(self._index, stamps, np.array([interval.start for interval in intervals]))
        is_policy = sample_command_sources(self._index, stamps) == POLICY_SOURCE
        cameras = self._index.cameras
        frame_rows = {stream: find_nearest_indices(self._camera_stamps[stream], stamps) for stream in cameras}
        message_indices = {
            stream: np.asarray(cameras[stream].message_indices)[rows] for stream, rows in frame_rows.items()
        }
        first_stream = next(iter(cameras))
        checksums = np.asarray(cameras[first_stream].checksums)[frame_rows[first_stream]]
        segments = []
        for rows in episode_rows:
            is_unset = np.isnan(targets[rows])
            episode = Episode(
                index=0,
                fps=self._robot.fps,
                state=states[rows],
                action=np.where(is_unset, compute_next_states(states[rows]), targets[rows]),
                extra_features={key: VectorFeature(names, values[rows]) for key, (names, values) in features.items()},
                stamps=stamps[rows],
                is_commanded=not is_unset.all(),
            )
            episode_indices = {stream: indices[rows] for stream, indices in message_indices.items()}
            interval = next(interval for interval in reversed(intervals) if interval.start <= stamps[rows[0]])
            # Gaps split an interval. A part without a frame of the policy is still no whole demonstration.
            is_rollout = bool(is_policy[(stamps >= interval.start) & (stamps <= interval.stop)].any())
            segments.append(EpisodeSegment(episode, episode_indices, checksums[rows], is_rollout, interval.outcome))
        return segments

    def _sample_joints(self, stamps: np.ndarray, episode_rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The states and the targets, (len(stamps), joints). A target is NaN where no command is active."""
        index = self._index
        robot = self._robot
        starts = [stamp for stamp, text in index.markers if text.strip().lower() == "start"]
        # Consecutive episodes may overlap by a fraction of a frame.
        unique_stamps, order = np.unique(stamps, return_inverse=True)
        states = np.hstack([series.sample_all(stamps) for series in index.states.values()])
        targets = np.hstack([
            sample_targets(group, index.commands[name], index.states[name], starts, unique_stamps)[order]
            for name, group in robot.groups.items()
        ])  # fmt: skip
        for rows in episode_rows:
            shift = compute_centering_shift(robot, states[rows[0]])
            states[rows] += shift
            targets[rows] += shift
        for name, group in robot.groups.items():
            require_in_range(name, group, "state", states[:, robot.columns[name]])
        for joint, wraps in self._cleaned_states.wrap_stamps.items():
            if any(
                ((wraps > stamps[rows[0]] - SECOND // 5) & (wraps < stamps[rows[-1]])).any() for rows in episode_rows
            ):
                self.errors.append(f"the state of {joint} wraps by one turn. Set `continuous: true` on that joint")
        episode_states = [states[rows] for rows in episode_rows]
        episode_targets = [targets[rows] for rows in episode_rows]
        self.errors += find_target_errors(index.topics, episode_states, episode_targets)
        self.missing_goals = find_missing_goals(robot, episode_states, episode_targets)
        for name, group in robot.groups.items():
            is_unset = np.isnan(targets[:, robot.columns[name]])
            topic = group.command.recorded_topic
            if idle_joints := np.array(list(group.joints))[is_unset.all(axis=0)].tolist():
                subject = f"group {name}" if len(idle_joints) == len(group.joints) else ", ".join(idle_joints)
                self.warnings.append(f"no commands for {subject} on {topic}: the action is the next state")
            elif (seconds := is_unset.all(axis=1).sum() / robot.fps) > len(episode_rows):
                self.warnings.append(f"for {seconds:.1f} s no command on {topic} applies: the action is the next state")
        return states, targets

    def _generate_sample_stamps(
        self, intervals: list[EpisodeInterval], camera_stamps: np.ndarray
    ) -> Iterator[np.ndarray]:
        """The frame stamps of every one of `intervals`."""
        period = SECOND / self._robot.fps
        for start, stop, _ in intervals:
            stamps = camera_stamps[(camera_stamps >= start) & (camera_stamps <= stop)]
            if len(stamps) < MIN_FRAMES:
                self.warnings.append(f"dropped an episode that has only {len(stamps)} camera frames")
            elif stamps[-1] - stamps[0] > MAX_SECONDS * SECOND:
                raise UnderstudyError("an episode lasts over an hour. Split it with markers on the topic `episode`")
            else:
                steps = np.arange(round((stamps[-1] - stamps[0]) / period) + 1)
                yield stamps[0] + np.round(steps * period).astype(np.int64)

    def _iterate_coverage(self, stamps: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Every stream's topic, and (len(stamps),) whether it has data. A topic may occur several times."""
        index = self._index
        tolerance = round(SECOND / self._robot.fps / 2)
        for stream, camera_stamps in self._camera_stamps.items():
            yield index.topics.cameras[stream], compute_coverage(camera_stamps, stamps, tolerance)
        for name, group in self._robot.groups.items():
            for column in range(len(group.joints)):
                yield (
                    index.topics.states[name],
                    compute_coverage(index.states[name].get_column(column)[0], stamps, tolerance),
                )
        for name, config in self._robot.sensors.items():
            yield (
                index.topics.sensors[name],
                compute_sensor_coverage(index.sensors[name], stamps, config.timeout, tolerance),
            )

    def _split_at_gaps(self, episode_stamps: list[np.ndarray]) -> list[np.ndarray]:
        """The runs of `episode_stamps` that every stream covers."""
        if not episode_stamps:
            return []
        stamps, episode_rows = _concatenate_stamps(episode_stamps)
        coverage: dict[str, np.ndarray] = {}
        for topic, is_covered in self._iterate_coverage(stamps):
            coverage[topic] = coverage.get(topic, True) & is_covered
        segments = []
        for rows in episode_rows:
            is_covered = np.all([mask[rows] for mask in coverage.values()], axis=0)
            # The frame before a jump may be interpolated across it.
            jumps = np.flatnonzero(
                np.diff(np.searchsorted(self._cleaned_states.jump_stamps, stamps[rows], side="right"))
            )
            is_covered[jumps] = False
            runs = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(is_covered)) + 1)
            valid_runs = [stamps[rows[run]] for run in runs if is_covered[run[0]] and len(run) >= MIN_FRAMES]
            if dropped_count := len(rows) - sum(map(len, valid_runs)):
                gap_topics = ", ".join(topic for topic, mask in coverage.items() if not mask[rows].all())
                reasons = [f"gaps in {gap_topics}"] if gap_topics else []
                if len(jumps):
                    reasons.append("jumps of the joint states")
                prefix = f"split an episode in {len(valid_runs)}, and " if len(valid_runs) > 1 else ""
                self.warnings.append(
                    f"{prefix}dropped {dropped_count} of {len(rows)} frames for {' and '.join(reasons)}"
                )
            segments += valid_runs
        return segments
