"""Automatic resets and connection timeouts, against an in-process server on loopback."""

import http.client
import json
import logging
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest

from policy_core.chunk import Chunk, Observation
from policy_core.errors import UnderstudyError
from policy_core.stamps import to_nanoseconds
from policy_models import stepper as stepper_module
from policy_models.server import http_protocol
from policy_models.server.client_tracker import ClientTracker
from policy_models.server.http_app import create_server
from policy_models.stepper import Stepper

HEADERS = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
BODY = json.dumps({"state": [0, 0]}).encode()


class CountingPolicy:
    """Joint 0's target is the number of predictions since the last reset, in thousandths. Joint 1's is 1."""

    card = SimpleNamespace(
        fps=20,
        action_range=[(-1, 1), (0, 1)],
        step_count=8,
        knn=None,
        features=[],
        cameras={},
        needs_goal=False,
    )
    count = 0
    latency = 0

    def reset(self):
        self.count = 0

    def predict(self, observation):
        time.sleep(self.latency)
        self.count += 1
        return Chunk(observation.stamp, np.arange(8) / 20, np.tile([self.count / 1000, 1], (8, 1)))


@pytest.fixture
def run_step(monkeypatch):
    """Returns (reset_reason, whether the action is the first of an episode)."""
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(stepper_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    stepper = Stepper(CountingPolicy())

    def advance_and_step(interval=0.05, stamp=0, state=(0, 0)):
        clock.now += interval
        action = stepper.step(Observation({}, np.array(state), to_nanoseconds(stamp)))
        return stepper.reset_reason, action[0] == 0.001

    return advance_and_step


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"interval": 0.9}, None),
        ({"interval": 1.1}, "pause"),
        ({"interval": 1.1, "stamp": 10.15}, "pause"),
        ({"interval": 1.1, "stamp": 1}, "pause"),
        ({"stamp": 10.3}, None),
        ({"stamp": 11.2}, "stamp_jump"),
        ({"state": (0.15, 0)}, None),
        ({"state": (0, 1)}, None),  # a gripper that reaches its target in one step
        ({"state": (0.3, 0)}, "state_jump"),
        ({"state": (0, -0.2), "stamp": 10.4}, "state_jump"),
    ],
)
def test_stepper_resets_only_at_a_discontinuity(run_step, arguments, reason):
    for stamp in (10, 10.05, 10.1):
        run_step(stamp=stamp)
    assert run_step(**arguments) == (reason, reason is not None)


def test_slow_client_keeps_its_history_until_it_pauses(run_step):
    run_step()
    assert [run_step(interval) for interval in (3, 2, 4, 6)] == [(None, False)] * 3 + [("pause", True)]


@pytest.mark.parametrize(("stamp", "is_discarded"), [(10, False), (9.9, True)])
def test_earlier_stamp_is_refused_and_discards_the_history(run_step, stamp, is_discarded):
    run_step(stamp=10)
    with pytest.raises(UnderstudyError, match="Reset first"):
        run_step(stamp=stamp)
    assert run_step(stamp=10.05) == (None, is_discarded)


def test_client_changes_with_host_or_user_agent():
    tracker = ClientTracker()
    requests = [(("a", 1), "x"), (("a", 2), "x"), (("b", 3), "x"), (("b", 4), "y")]
    assert [tracker.record_request(*request) for request in requests] == [False, False, True, True]


@pytest.fixture
def server(caplog):
    policy = CountingPolicy()
    instance = create_server(Stepper(policy), "")
    logging.getLogger("uvicorn").addHandler(caplog.handler)
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        address = listener.getsockname()
        thread = threading.Thread(target=instance.run, args=([listener],))
        thread.start()

        def connect(data=b""):
            connection = stack.enter_context(closing(http.client.HTTPConnection(*address, timeout=10)))
            connection.connect()
            connection.sock.sendall(data)
            return connection

        yield SimpleNamespace(connect=connect, policy=policy)
        instance.should_exit = True
        thread.join(10)
        assert not thread.is_alive(), "an open connection blocked the shutdown"
    logging.getLogger("uvicorn").removeHandler(caplog.handler)
    assert not [record.getMessage() for record in caplog.get_records("call") + caplog.records if record.exc_info]


def request_prediction(connection, body=BODY):
    connection.request("POST", "/predict", body)
    response = connection.getresponse()
    assert response.status == 200
    return json.load(response)


def test_new_connection_is_a_new_client_only_after_a_persistent_one(server):
    persistent = server.connect()
    connections = [server.connect(), server.connect(), persistent, persistent, server.connect()]
    responses = [request_prediction(connection) for connection in connections]
    assert [response["reset_reason"] for response in responses] == [None] * 4 + ["new_client"]
    assert responses[3]["action"][0] > 0.002 and responses[4]["action"][0] == 0.001


def test_stalled_connections_time_out(server, monkeypatch):
    monkeypatch.setattr(http_protocol, "REQUEST_TIMEOUT", 0.2)
    prefixes = [b"", HEADERS, HEADERS + b"Content-Length: 99999\r\n\r\n" + b" " * 50_000]
    stalled = [server.connect(prefix) for prefix in prefixes]
    for prefix in (HEADERS + b"Name: ", HEADERS + b"Content-Length: 9999\r\n\r\n"):
        trickling = server.connect(prefix)
        with pytest.raises(ConnectionError):
            for _ in range(500):
                trickling.sock.sendall(b"a")
                time.sleep(0.02)
    assert [connection.sock.recv(1) for connection in stalled] == [b""] * 3


def test_slow_upload_and_slow_inference_do_not_time_out(server, monkeypatch):
    monkeypatch.setattr(http_protocol, "REQUEST_TIMEOUT", 0.5)
    server.policy.latency = 0.6

    def generate_body():
        for _ in range(12):
            time.sleep(0.05)
            yield b" " * 1000
        yield BODY

    assert request_prediction(server.connect(), generate_body())["action"] == [0.001, 1]


def test_connection_limit_evicts_stalled_connections_but_not_the_active_client(server, monkeypatch):
    monkeypatch.setattr(http_protocol, "MAX_CONNECTIONS", 8)
    active = server.connect()
    request_prediction(active)
    stalled = [server.connect(HEADERS + b"Content-Length: 9\r\n\r\n") for _ in range(30)]
    with suppress(ConnectionResetError):
        assert stalled[0].sock.recv(1) == b""
    request_prediction(active)
    request_prediction(server.connect())


@pytest.mark.parametrize("origin", [b"", b"Origin: http://localhost\r\n"])
def test_dropped_and_malformed_requests_log_no_traceback(server, origin):
    chunked = HEADERS + origin + b"Transfer-Encoding: chunked\r\n\r\n"
    server.connect(HEADERS + origin + b"Content-Length: 9\r\n\r\n{").close()
    assert b" 400 " in server.connect(chunked + b"invalid\r\n").sock.recv(100)
    server.connect(chunked.replace(b"POST", b"HEAD") + b"invalid\r\n")
    late = server.connect(chunked)
    request_prediction(server.connect())
    late.sock.sendall(b"invalid\r\n")
    request_prediction(server.connect())
