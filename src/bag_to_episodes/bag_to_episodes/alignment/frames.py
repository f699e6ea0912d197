"""The second pass over a bag, which decodes only the images that the episodes use."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence

import numpy as np

from bag_to_episodes.alignment.topics import create_camera_sensor
from bag_to_episodes.bags.bag import Bag
from bag_to_episodes.bags.storage import Message
from episode_io.dataset import Stream
from policy_core.errors import UnderstudyError

MessageIndices = dict[Stream, np.ndarray]
"""By stream, (frames,) the index of every frame among its topic's messages."""
_MAX_CONSECUTIVE_ERRORS = 3


class BagFrameDecoder:
    def __init__(self, bag: Bag, topics: dict[Stream, str], warnings: list[str] | None = None) -> None:
        """Every dropped message adds an entry to `warnings`."""
        self._bag = bag
        self._topics = topics
        self._sensors = {stream: create_camera_sensor(stream) for stream in topics}
        counters = {topic: itertools.count() for topic in topics.values()}
        self._messages = ((next(counters[message.topic]), message) for message in bag.read_messages(counters))
        self._lookahead: deque[tuple[int, Message]] = deque()
        self._warnings = [] if warnings is None else warnings

    def decode_frames(
        self, message_indices: MessageIndices, later_episodes: Sequence[MessageIndices]
    ) -> Iterator[tuple[Stream, np.ndarray]]:
        """Call it for the episodes in order. One camera may already be in the first of `later_episodes`.

        A message that cannot be decoded is replaced by the next one of the episode, or at its end by the previous one.
        """
        use_counts = {stream: Counter(indices.tolist()) for stream, indices in message_indices.items()}
        next_indices = later_episodes[0] if later_episodes else {}
        next_starts = {self._topics[stream]: indices[0] for stream, indices in next_indices.items()}
        buffered = self._lookahead
        self._lookahead = deque()
        last_images: dict[Stream, np.ndarray] = {}
        pending_counts: dict[Stream, list[int]] = {stream: [] for stream in message_indices}
        while any(use_counts.values()):
            if not (entry := buffered.popleft() if buffered else next(self._messages, None)):
                raise UnderstudyError("it changed while it was being read")
            index, message = entry
            if index >= next_starts.get(message.topic, np.inf):
                self._lookahead.append(entry)
            for stream, topic in self._topics.items():
                if topic != message.topic or not (count := use_counts[stream].pop(index, 0)):
                    continue
                pending_counts[stream].append(count)
                try:
                    last_images[stream] = self._sensors[stream].decode_message(self._bag.parse_message(message))
                except UnderstudyError as error:
                    has_substitute = use_counts[stream] or stream in last_images
                    if len(pending_counts[stream]) > _MAX_CONSECUTIVE_ERRORS or not has_substitute:
                        raise UnderstudyError(f"{topic}: {error}") from None
                    self._warnings.append(f"{topic} (camera {stream}): dropped message {index}: {error}")
                    if use_counts[stream]:
                        continue
                yield from [(stream, last_images[stream])] * sum(pending_counts[stream])
                pending_counts[stream].clear()
        self._lookahead += buffered
