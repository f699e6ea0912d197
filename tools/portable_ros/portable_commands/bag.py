"""`ros2 bag record|play|info` on rosbags, each with a subset of upstream's arguments."""

import signal
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from ros2cli.command import CommandExtension
from rosidl_runtime_py.utilities import get_message

from policy_core.errors import UnderstudyError
from policy_core.stamps import SECOND


class BagCommand(CommandExtension):
    """Record, play and describe bags."""

    def add_arguments(self, parser: ArgumentParser, cli_name: str) -> None:
        subparsers = parser.add_subparsers(dest="subcommand", required=True)
        subparsers.add_parser("info").add_argument("bag_path", type=Path)
        record = subparsers.add_parser("record")
        record.add_argument("-o", "--output", type=Path, default=time.strftime("rosbag2_%Y_%m_%d-%H_%M_%S"))
        record.add_argument("-s", "--storage", choices=["mcap"])
        record.add_argument("--disable-keyboard-controls", action="store_true")
        selection = record.add_mutually_exclusive_group(required=True)
        selection.add_argument("-a", "--all", action="store_true")
        selection.add_argument("--topics", nargs="+")
        play = subparsers.add_parser("play")
        play.add_argument("bag_path", type=Path)
        play.add_argument("-r", "--rate", type=float, default=1.0)
        play.add_argument("-d", "--delay", type=float, default=0.0)
        play.add_argument("-l", "--loop", action="store_true")
        play.add_argument("-m", "--remap", nargs="+", default=[], metavar="OLD:=NEW")
        play.add_argument("--topics", nargs="+")
        play.add_argument("--clock", type=float, nargs="?", const=40.0, default=0.0, metavar="HZ")

    def main(self, *, parser: ArgumentParser, args: Namespace) -> int | str:
        try:
            if args.subcommand == "info":
                _print_info(args.bag_path)
                return 0
            remaps = [argument for rule in getattr(args, "remap", []) for argument in ("-r", rule)]
            rclpy.init(args=["--ros-args", *remaps])
            with suppress(KeyboardInterrupt, ExternalShutdownException):
                if args.subcommand == "play":
                    _play_bag(Node("rosbag2_player"), args)
                else:
                    _record_bag(Node("rosbag2_recorder"), args)
        except (UnderstudyError, OSError) as error:
            return f"Error: {error}"
        finally:
            rclpy.try_shutdown()
        return 0


def _open_bag(path: Path) -> Any:
    from bag_to_episodes.bags.bag import Bag
    from bag_to_episodes.bags.bag_files import find_bags

    if len(bags := find_bags(path)) != 1:
        raise UnderstudyError(f"{path} is not one bag")
    return Bag(bags[0])


def _print_info(path: Path) -> None:
    with _open_bag(path) as bag:
        print(f"Messages: {sum(topic.message_count for topic in bag.topics.values())}")
        for name, topic in sorted(bag.topics.items()):
            print(f"Topic: {name} | Type: {topic.message_type} | Count: {topic.message_count}")


def _play_bag(node: Node, args: Namespace) -> None:
    from rosgraph_msgs.msg import Clock

    if args.rate <= 0:
        raise UnderstudyError("--rate must be positive")
    clock = node.create_publisher(Clock, "/clock", 1) if args.clock else None
    with _open_bag(args.bag_path) as bag:
        publishers = {
            name: node.create_publisher(get_message(topic.message_type), name, 10)
            for name, topic in bag.topics.items()
            if not args.topics or name in args.topics
        }
        while True:
            time.sleep(args.delay)
            previous_time = 0.0
            first_stamp = None
            elapsed = 0.0
            next_clock_time = 0.0
            for topic, receive_time, data in bag.read_messages(publishers):
                if first_stamp is None:
                    previous_time = time.monotonic()
                    first_stamp = receive_time
                while True:
                    # Time spent suspended does not count, so Ctrl-Z replaces upstream's pause key.
                    interval = time.monotonic() - previous_time
                    previous_time += interval
                    if interval < 0.25:
                        elapsed += interval
                    position = min(first_stamp + round(elapsed * args.rate * SECOND), receive_time)
                    if clock and elapsed >= next_clock_time:
                        clock.publish(Clock(clock=rclpy.time.Time(nanoseconds=position).to_msg()))
                        next_clock_time = elapsed + 1 / args.clock
                    if position == receive_time:
                        break
                    time.sleep(min((receive_time - position) / SECOND / args.rate, 0.005))
                publishers[topic].publish(bytes(data))
            if not args.loop or first_stamp is None:
                break
        for publisher in publishers.values():
            publisher.wait_for_all_acked(rclpy.duration.Duration(seconds=1))


def _record_bag(node: Node, args: Namespace) -> None:
    from bag_to_episodes.bags.bag_writer import BagWriter
    from bag_to_episodes.bags.message_types import get_ros2_typestore

    if args.output.exists():
        raise UnderstudyError(f"Output directory '{args.output}' already exists")
    requested_topics = {node.resolve_topic_name(topic) for topic in args.topics or []}
    discovered_topics = set()

    def discover_topics() -> None:
        for topic, (message_type, *_) in node.get_topic_names_and_types():
            publishers = node.get_publishers_info_by_topic(topic)
            if topic in discovered_topics or not publishers or not (args.all or topic in requested_topics):
                continue
            discovered_topics.add(topic)
            if message_type not in get_ros2_typestore().types:
                node.get_logger().warning(f"Not recording '{topic}': {message_type} is not a standard type")
                continue

            def write_message(data: Any, topic: str = topic, message_type: str = message_type) -> None:
                bag.write_serialized(topic, message_type, data, time.time_ns())

            qos = QoSProfile(depth=100)
            if any(publisher.qos_profile.reliability != ReliabilityPolicy.RELIABLE for publisher in publishers):
                qos.reliability = ReliabilityPolicy.BEST_EFFORT
            if all(publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for publisher in publishers):
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            node.create_subscription(get_message(message_type), topic, write_message, qos, raw=True)
            node.get_logger().info(f"Subscribed to topic '{topic}'")

    # Ctrl-C takes effect between two messages, never inside a write.
    interrupted: list[int] = []
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda signal_number, _: interrupted.append(signal_number))
    with BagWriter(args.output) as bag:
        node.create_timer(0.1, discover_topics)
        while not interrupted:
            rclpy.spin_once(node, timeout_sec=0.1)
