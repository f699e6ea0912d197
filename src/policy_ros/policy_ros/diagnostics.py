"""A node's status, to and from `diagnostic_msgs/DiagnosticStatus`. docs/symptoms.md describes the keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from policy_core.status import Condition, StatusCode, format_conditions

OK = DiagnosticStatus.OK
WARN = DiagnosticStatus.WARN
ERROR = DiagnosticStatus.ERROR

_CONDITION_PREFIX = "condition."
_LEVELS = {"loading": WARN, "waiting": WARN, "error": ERROR, "fault": ERROR}


@dataclass(frozen=True)
class NodeStatus:
    state: str
    """The smoother's disarmed, armed, homing or fault; otherwise loading, waiting, running or error."""
    message: str
    conditions: Sequence[Condition] = ()
    fault: Condition | None = None
    """The condition that latched the smoother's fault."""

    @classmethod
    def from_conditions(cls, state: str, conditions: Sequence[Condition]) -> "NodeStatus":
        return cls(state, format_conditions(conditions), conditions)

    @property
    def values(self) -> list[tuple[str, str]]:
        values = [("state", self.state)]
        if fault := self.fault:
            values += [("fault", fault.code), ("fault_subject", fault.subject), ("fault_message", fault.message)]
        keys = dict.fromkeys((_CONDITION_PREFIX + condition.code, condition.subject) for condition in self.conditions)
        return [*values, *keys]


def encode_status(status: NodeStatus, name: str, role: str, metrics: Mapping[str, object]) -> DiagnosticStatus:
    values = [("role", role), *status.values, *metrics.items()]
    return DiagnosticStatus(
        level=_LEVELS.get(status.state, WARN if status.conditions else OK),
        name=name,
        message=status.message,
        values=[KeyValue(key=key, value=str(value)) for key, value in values],
    )


def decode_status(message: DiagnosticStatus) -> NodeStatus:
    """The conditions have empty messages: the status's message contains them all."""
    values = {item.key: item.value for item in message.values}
    conditions = [
        Condition(StatusCode(code), item.value, "")
        for item in message.values
        if item.key.startswith(_CONDITION_PREFIX) and (code := item.key.removeprefix(_CONDITION_PREFIX)) in StatusCode
    ]
    fault = None
    if values.get("fault") in StatusCode:
        fault = Condition(StatusCode(values["fault"]), values["fault_subject"], values["fault_message"])
    return NodeStatus(values.get("state", ""), message.message, conditions, fault)


def find_status(statuses: Sequence[DiagnosticStatus], namespace: str, role: str) -> NodeStatus | None:
    """The result of `find_status_message`, decoded."""
    message = find_status_message(statuses, namespace, role)
    return decode_status(message) if message else None


def find_status_message(statuses: Sequence[DiagnosticStatus], namespace: str, role: str) -> DiagnosticStatus | None:
    """The status of the node that has `role` directly under `namespace`, if `statuses` holds it."""
    for status in statuses:
        has_role = any(item.key == "role" and item.value == role for item in status.values)
        if has_role and status.name.rpartition("/")[0] == namespace.rstrip("/"):
            return status
    return None
