"""Puts every message of a bag on the clock of the joint states' stamps."""

from array import array
from collections import Counter, defaultdict

import numpy as np

from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND

MAX_SKEW = SECOND
"""A stamp further than this from the joint states that arrived with it is from another clock."""
_MAX_LEAD = SECOND // 10
"""A stamp cannot be further ahead of its receive time, unless the clocks differ."""
_MAX_RELATIVE_DELAY = 3 * SECOND // 10
"""By which the joint states' transport may be slower or faster than another topic's."""


class BagClock:
    """Pass it messages in the order received.

    Receive times may be on a different clock from stamps, and even run at another speed. So they serve only
    to stamp unstamped messages, through the current offset between the two clocks.
    """

    def __init__(self, reference_topic: str, stamp: int, receive_time: int) -> None:
        """Starts from the first stamped message on `reference_topic`."""
        self._reference_topic = reference_topic
        self._last_stamp = stamp
        self._offset = stamp - receive_time
        self.shift = 0
        """Added to stamps once their clock has jumped, so that time increases, with a gap at the jump."""
        self._delays: dict[str, int] = defaultdict(int)
        self._skews: dict[str, int] = {}
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._leads: dict[str, array[int]] = defaultdict(lambda: array("q"))
        """By topic and message: the stamp minus the receive time, and the same for `reference_topic` at that time."""

    def convert_receive_time(self, receive_time: int) -> int:
        return receive_time + self._offset

    def correct_stamp(self, topic: str, stamp: int, receive_time: int) -> int | None:
        """The message's stamp, repaired if it is zero; None if it cannot be right."""
        counts = self._counts[topic]
        counts["all"] += 1
        if not stamp:
            counts["repaired"] += 1
            return self.convert_receive_time(receive_time) - self._delays[topic]
        stamp += self.shift
        if topic == self._reference_topic:
            if (
                stamp < self._last_stamp - MAX_SKEW
                or stamp > max(self.convert_receive_time(receive_time), self._last_stamp) + MAX_SKEW
            ):
                counts["jumps"] += 1
                resume_stamp = max(self.convert_receive_time(receive_time), self._last_stamp) + MAX_SKEW
                self.shift += resume_stamp - stamp
                stamp = resume_stamp
            self._last_stamp = stamp
            self._offset = stamp - receive_time
        elif abs(skew := stamp - self.convert_receive_time(receive_time)) > MAX_SKEW:
            counts["skewed"] += 1
            self._skews[topic] = skew
            return None
        self._delays[topic] = self.convert_receive_time(receive_time) - stamp
        self._leads[topic].extend((stamp - receive_time, self._offset))
        return stamp

    def find_offsets(self, max_delays: dict[str, float]) -> dict[str, int]:
        """By topic, the nanoseconds by which its clock is ahead of the reference's, where the receive times prove it.

        Raises for a topic that arrives later than its entry in `max_delays`, in seconds: a slow clock and a long
        latency look the same.
        """
        offsets = {}
        for topic, pairs in self._leads.items():
            leads, reference_leads = np.reshape(pairs, (-1, 2)).T
            skew = int(np.median(leads - reference_leads))
            lead = int(np.median(leads))
            reference_lead = lead - skew
            if abs(lead) > MAX_SKEW and abs(reference_lead) > MAX_SKEW:  # neither is on the recorder's clock
                offset = skew if skew > _MAX_RELATIVE_DELAY else 0
            elif min(lead, reference_lead) > _MAX_LEAD:
                offset = skew if abs(skew) > _MAX_RELATIVE_DELAY else 0
            else:
                offset = max(lead, 0) - max(reference_lead, 0)
            if abs(offset) > _MAX_LEAD:
                offsets[topic] = offset
            elif -skew > max_delays.get(topic, np.inf) * SECOND:
                raise UnderstudyError(
                    f"{topic} is stamped {skew / SECOND:+.2f} s from {self._reference_topic}: its clock is behind, "
                    "or it arrives late. Synchronize the clocks; if the latency is real, raise timeouts.camera, "
                    "or the sensor's timeout, above it"
                )
        return offsets

    def collect_warnings(self) -> list[str]:
        """What was repaired or dropped. Raises if a topic was mostly on another clock."""
        warnings = []
        for topic, counts in self._counts.items():
            if counts["skewed"] > counts["all"] / 2:
                skew = f"{self._skews[topic] / SECOND:+.1f} s"
                raise UnderstudyError(f"{topic} is stamped {skew} from {self._reference_topic}; synchronize the clocks")
            if counts["skewed"]:
                warnings.append(f"{topic}: dropped {counts['skewed']} messages stamped over 1 s from the rest")
            if counts["jumps"]:
                warnings.append(f"{topic}: its clock jumped {counts['jumps']} times; no episode spans a jump")
            if counts["repaired"]:
                warnings.append(f"{topic}: dated {counts['repaired']} unstamped messages by their receive time")
        return warnings
