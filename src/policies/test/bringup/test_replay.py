"""`replay.launch.py` as a user runs it, beside a node that stands for a real robot."""

import os
import re
import shlex
import signal
import time

import pytest
import rclpy

import fixtures
from bag_to_episodes.bags.bag_writer import BagWriter
from launch_fixtures import wait_until
from processes import run_launch_file, run_process_group

DRIVER_TOPICS = "/arm/command", "/hand/command", "/arm/state", "/top/image", "/clock"


def run_replay(directory, policy, bag, **arguments):
    arguments |= {"robot": fixtures.write_robot_file(), "report": directory / "report.html"}
    return run_launch_file("replay.launch.py", directory / "log", policy=policy, bag=bag, **arguments)


def parse_metric(log, name):
    return [float(value) for value in re.findall(rf"\] {name}: (\S+)", log)]


def compute_offline_error(policy, bag, directory):
    """On the bag's exact pixels, which the IRIS format keeps."""
    dataset = directory / "dataset"
    fixtures.call_command("convert", bag, "--robot", fixtures.write_robot_file(), "--out", dataset, "--format", "iris")
    return fixtures.call_command("eval", policy, dataset)["chunk_l1"]


@pytest.fixture
def observer_node():
    rclpy.init()
    yield (node := rclpy.create_node("real_robot"))
    node.destroy_node()
    rclpy.shutdown()


def test_replay_scores_as_eval_does_fails_above_max_error_and_reaches_no_driver(tmp_path, observer_node):
    policy = fixtures.get_network_policy("cvae_full")
    bag = fixtures.write_bag(tmp_path / "a bag", goal=0.45)
    expected_error = compute_offline_error(policy, bag, tmp_path)
    topics = set()
    with run_replay(tmp_path, policy, bag, max_error=expected_error / 2, rate=0.5) as launch:

        def poll_launch():
            topics.update(name for name, _ in observer_node.get_topic_names_and_types())
            time.sleep(0.1)
            return launch.poll() is not None

        wait_until(poll_launch, (tmp_path / "log").read_text, 90)
    log = (tmp_path / "log").read_text()
    assert launch.returncode == 1 and "above max_error" in log, log
    assert parse_metric(log, "chunk_l1") == [pytest.approx(expected_error, rel=0.05)]
    assert "commands" in log
    assert "the smoother's commands" in (tmp_path / "report.html").read_text().replace("&#39;", "'")
    assert {f"/replay{topic}" for topic in DRIVER_TOPICS} <= topics and not topics & set(DRIVER_TOPICS)


def test_manual_playback_of_a_bag_from_another_clock_can_pause_and_loop(tmp_path, monkeypatch):
    policy = fixtures.get_knn_policy()
    write_serialized = BagWriter.write_serialized

    def write_late(writer, topic, message_type, data, receive_time):
        write_serialized(writer, topic, message_type, data, receive_time + 500 * fixtures.SECOND)

    monkeypatch.setattr(BagWriter, "write_serialized", write_late)
    bag = fixtures.write_bag(tmp_path / "a bag", goal=0.45)
    expected_error = compute_offline_error(policy, bag, tmp_path)
    read_log = (tmp_path / "log").read_text
    with run_replay(tmp_path, policy, bag, play="false", max_error=2 * expected_error) as launch:
        command = wait_until(lambda: re.search("ros2 bag play .*", read_log()), read_log, 60)[0]
        assert "command" not in command and "bag_clock" in command
        # The last --delay applies. A late discovery only costs a part of the first round.
        with run_process_group([*shlex.split(command), "--loop", "--delay", 1], tmp_path / "player log") as player:
            wait_until(lambda: "]: armed" in read_log(), read_log)
            player.send_signal(signal.SIGSTOP)
            time.sleep(0.5)
            player.send_signal(signal.SIGCONT)
            # A round can miss its first frame, which arrives as the clock goes back.
            wait_until(lambda: read_log().count("]: armed") > 3, read_log, 30)
            time.sleep(2.5)
        os.killpg(launch.pid, signal.SIGINT)
        assert launch.wait(30) == 0, read_log()
    assert "the smoother did not run" not in read_log()
    assert parse_metric(read_log(), "chunk_l1")[-1] == pytest.approx(expected_error, rel=0.05)
    assert parse_metric(read_log(), "chunks")[-1] <= 40


def test_bag_of_another_robot_is_rejected_for_its_topics(tmp_path):
    with run_replay(tmp_path, fixtures.get_knn_policy(), fixtures.SAMPLE_BAG) as launch:
        assert launch.wait(60) == 1
    assert "no messages on /top/image" in (tmp_path / "log").read_text() and not (tmp_path / "report.html").exists()
