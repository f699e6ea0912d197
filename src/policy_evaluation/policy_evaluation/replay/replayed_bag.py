"""A bag for replay: the command that plays only its inputs, and the episodes to score against."""

from pathlib import Path

import numpy as np

from bag_to_episodes.alignment.alignment import Alignment, EpisodeSegment
from bag_to_episodes.alignment.frames import BagFrameDecoder, MessageIndices
from bag_to_episodes.alignment.index import create_bag_clock, index_bag
from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.bag_files import find_bags
from episode_io.dataset import Stream
from policy_core.errors import UnderstudyError, prefix_errors
from policy_core.robot.schema import REPLAY_CLOCK, REPLAY_NAMESPACE, RobotConfig, get_driver_topic
from policy_core.robot.topics import TRANSPORT_SUFFIXES
from policy_core.sensors.watchdog import CLOCK_TOLERANCE

BAG_CLOCK = f"{REPLAY_NAMESPACE}/bag_clock"
_DISCOVERY_DELAY = 4
"""Seconds for the nodes to discover the player. DDS repeats a missed announcement after 3."""


class ReplayedBag:
    def __init__(self, path: Path, robot: RobotConfig) -> None:
        bags = find_bags(path)
        bags = [files for files in bags if files.path == path] or bags
        if len(bags) != 1:
            raise UnderstudyError(f"Replay takes one bag, and {path} contains {len(bags)}")
        self._files = bags[0]
        self.path = self._files.path
        with prefix_errors(path), Bag(self._files) as bag:
            index = index_bag(bag, robot, list(map(Stream, robot.cameras)))
            alignment = Alignment(index)
            self.segments = alignment.create_segments()
            if alignment.errors:
                raise UnderstudyError("; ".join(alignment.errors))
            self.warnings = bag.read_errors + alignment.warnings + alignment.missing_goals + self._files.warnings
            self._topics = index.topics
            offset = create_bag_clock(bag, next(iter(self._topics.states.values()))).convert_receive_time(0)
            self.start_stamp = min(series.stamps[0] for series in index.cameras.values())
        if not self.segments:
            raise UnderstudyError(f"{path} contains no episode. {'; '.join(self.warnings)}")
        self.clock_offset = offset if abs(offset) > CLOCK_TOLERANCE else 0
        """Nanoseconds from the recorder's clock, which the player publishes, to the clock of the stamps."""
        episode_stamps = [segment.episode.stamps for segment in self.segments]
        self.spans = np.array([stamps[[0, -1]] for stamps in episode_stamps if stamps is not None])
        """(episodes, 2) the first and the last stamp."""

    def get_play_command(self, rate: float) -> list[str]:
        """It plays the states, cameras and sensors, remapped under /replay, and no other topic."""
        topics = self._topics
        robot = topics.robot  # with the drivers that the bag has
        configured_topics = {topic: robot.groups[name].state.topic for name, topic in topics.states.items()}
        configured_topics |= {topic: robot.sensors[name].topic for name, topic in topics.sensors.items()}
        suffix = TRANSPORT_SUFFIXES[-1]
        for stream, topic in topics.cameras.items():
            base_topic = robot.cameras[stream.camera].topic.removesuffix(suffix)
            configured_topics[topic] = base_topic + suffix if topic.endswith(suffix) else base_topic
        remappings = [f"/clock:={BAG_CLOCK if self.clock_offset else REPLAY_CLOCK}"]
        remappings += [
            f"{topic}:={get_driver_topic(name, REPLAY_NAMESPACE)}" for topic, name in configured_topics.items()
        ]
        return [
            *("ros2", "bag", "play", str(self.path.absolute())),
            *("--clock", f"{robot.smoother.rate * rate:g}", "--rate", f"{rate:g}", "--delay", str(_DISCOVERY_DELAY)),
            *("--topics", *configured_topics, "--remap", *remappings),
        ]

    def read_images(self, segment: EpisodeSegment, frame_index: int) -> list[np.ndarray]:
        """One image per camera."""
        return self._decode_frames([{stream: rows[[frame_index]] for stream, rows in segment.message_indices.items()}])

    def read_goal_images(self) -> list[np.ndarray]:
        """The first camera's last frame of every episode."""
        stream = next(iter(self._topics.cameras))
        return self._decode_frames([{stream: segment.message_indices[stream][-1:]} for segment in self.segments])

    def _decode_frames(self, requests: list[MessageIndices]) -> list[np.ndarray]:
        images = []
        with Bag(self._files) as bag:
            decoder = BagFrameDecoder(bag, {stream: self._topics.cameras[stream] for stream in requests[0]})
            for message_indices in requests:
                images_by_stream = dict(decoder.decode_frames(message_indices, []))
                images += [images_by_stream[stream] for stream in message_indices]
        return images
