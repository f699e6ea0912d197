"""Validated YAML and JSON documents, with errors that name the file and the key."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from policy_core.errors import UnderstudyError

_MAX_REPORTED_ERRORS = 8


class StrictModel(BaseModel):
    """Rejects unknown keys, NaN and infinity. A field's alias is its key, for reading and for writing."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, validate_by_name=True
    )


def validate_document[Model: BaseModel](model: type[Model], content: Any, source: object) -> Model:
    """`content` is parsed YAML or JSON, with the stored keys. `source` names it in errors."""
    try:
        return model.model_validate(content, by_name=False)
    except ValidationError as error:
        messages = [_format_error(details) for details in error.errors()]
        if (omitted_count := len(messages) - _MAX_REPORTED_ERRORS) > 0:
            messages[_MAX_REPORTED_ERRORS:] = [f"and {omitted_count} more"]
        raise UnderstudyError(f"{source}: {'; '.join(messages)}") from None


def _format_error(details: Any) -> str:
    text = details["msg"].removeprefix("Value error, ")
    if details["type"] == "extra_forbidden":
        text = "unknown key"
    elif details["type"] == "string_pattern_mismatch":
        text = f"{details['input']!r} is not a ROS name: use a to z, digits and _, and begin with a letter"
    elif details["type"] == "model_type":
        text = "expected keys with values"
    elif isinstance(details["input"], str | int | float):
        text += f" (got {details['input']!r})"
    key_path = ".".join(map(str, details["loc"]))
    return f"{key_path}: {text}" if key_path else text


def parse_json(content: bytes, source: object) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UnderstudyError(f"{source} is not valid JSON: {error}") from None


def read_json[Model: BaseModel](model: type[Model], path: Path) -> Model:
    return validate_document(model, parse_json(path.read_bytes(), path), path)
