"""The messages on the topic `episode`, which divide a recording into episodes."""

from typing import Literal, NamedTuple, cast, get_args

Outcome = Literal["success", "failure"]
OUTCOMES = get_args(Outcome)


class EpisodeInterval(NamedTuple):
    start: int
    stop: int
    outcome: Outcome | None = None


class MarkerParser:
    """`success` and `failure` end an episode as `stop` does, or label the one that has just ended."""

    def __init__(self, first_stamp: int = 0) -> None:
        """`first_stamp` is the recording's."""
        self.intervals: list[EpisodeInterval] = []
        self.warnings: list[str] = []
        self.last_marker = ""
        """`start`, `stop` or `discard`; empty before the first valid marker."""
        self.start_stamp = first_stamp

    def add_marker(self, stamp: int, text: str) -> bool:
        """Returns False for a marker that is ignored."""
        marker = text.strip().lower()
        outcome = cast(Outcome, marker) if marker in OUTCOMES else None
        match "stop" if outcome else marker, self.last_marker:
            case "start", last_marker:
                if last_marker == "start":
                    self.intervals.append(EpisodeInterval(self.start_stamp, stamp))
                    self.warnings.append("an episode had no stop marker, and ends at the next start")
                self.start_stamp = stamp
            case "stop", ("start" | "") as last_marker:
                self.intervals.append(EpisodeInterval(self.start_stamp, stamp, outcome))
                if not last_marker:
                    self.warnings.append("the first episode had no start marker, and begins with the bag")
            case "stop", "stop" if outcome:
                self.intervals[-1] = self.intervals[-1]._replace(outcome=outcome)
            case "discard", ("start" | "stop") as last_marker:
                if last_marker == "stop":
                    self.intervals.pop()
                self.warnings.append("an episode was discarded by its marker")
            case _:
                reason = "out of sequence or not start, stop, success, failure or discard"
                self.warnings.append(f"ignored the marker '{text}', which is {reason}")
                return False
        self.last_marker = "stop" if outcome else marker
        return True


def find_episode_intervals(
    markers: list[tuple[int, str]], first_stamp: int, last_stamp: int
) -> tuple[list[EpisodeInterval], list[str]]:
    """The episodes, and warnings. A bag without markers is one episode."""
    parser = MarkerParser(first_stamp)
    for marker in markers:
        parser.add_marker(*marker)
    if parser.last_marker == "start":
        parser.warnings.append("the last episode had no stop marker, and ends with the bag")
    if parser.last_marker in ("start", ""):
        parser.intervals.append(EpisodeInterval(parser.start_stamp, last_stamp))
    return parser.intervals, parser.warnings
