import re
from pathlib import Path

import fixtures
from policy_core.status import Condition, StatusCode
from policy_ros.diagnostics import ERROR, NodeStatus, encode_status, find_status


def test_status_is_found_by_namespace_and_role_and_keeps_its_codes():
    fault = Condition(StatusCode.TRACKING_ERROR, "elbow", "elbow is 0.2 from its command")
    conditions = [Condition(StatusCode.STREAM_STALE, topic, "silent") for topic in ("/a", "/b")]
    message = encode_status(NodeStatus("fault", "text", conditions, fault), "/left/any_name", "smoother", {"ms": 3})
    values = [(item.key, item.value) for item in message.values]
    assert {("role", "smoother"), ("fault", "tracking_error"), ("condition.stream_stale", "/b")} <= set(values)
    status = find_status([message], "/left", "smoother")
    assert message.level == ERROR and status.fault == fault
    assert fixtures.get_codes(status.conditions) == [("stream_stale", "/a"), ("stream_stale", "/b")]
    assert find_status([message], "/", "smoother") is find_status([message], "/left", "policy") is None


def test_manual_lists_every_status_code():
    text = (Path(__file__).parents[3] / "docs/symptoms.md").read_text()
    assert set(StatusCode) <= set(re.findall(r"`(\w+)`", text))
