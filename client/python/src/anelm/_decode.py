"""The daemon's messages as the dataclasses of results.py, matched by their fields' names."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, TypeVar

from anelm._api import Proto
from anelm.inputs import Message, ToolCall
from anelm.results import TemplateOptions
from anelm.tools import Tool

T = TypeVar("T")


@functools.cache
def _hints(kind: Any) -> list[tuple[str, Any]]:
    hints = typing.get_type_hints(kind)
    return [(field.name, hints[field.name]) for field in dataclasses.fields(kind)]


def decode(kind: Callable[..., T], message: Proto, /, **given: object) -> T:
    """`given` has the fields that `message` lacks, or that are to differ from it."""
    for name, hint in _hints(kind):
        if name not in given:
            given[name] = _field(hint, message, name)
    return kind(**given)


def _field(hint: Any, message: Proto, name: str) -> object:
    value = getattr(message, name)
    if hint in (str, int, bool, bytes):
        return value
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        return _value(arguments[0], value) if message.HasField(name) else None
    if origin is list:
        plain = arguments[0] in (str, int, float)
        return list(value) if plain else [_value(arguments[0], item) for item in value]
    if origin is dict:
        return dict(value)
    if issubclass(hint, StrEnum):
        labels = message.DESCRIPTOR.fields_by_name[name].enum_type.values_by_number
        prefix = labels[0].name.removesuffix("UNSPECIFIED")
        label = labels[value].name.removeprefix(prefix) if value in labels else ""
        return hint.__members__.get(label, hint["UNKNOWN"])
    return _value(hint, value)


def _value(kind: Any, value: Any) -> object:
    if not hasattr(value, "DESCRIPTOR"):
        return value
    if kind is float:
        return value.seconds + value.nanos / 1e9
    if kind is datetime:
        return value.ToDatetime(UTC)
    if kind is Message:
        return _message(value)
    if kind is Tool:
        return _tool(value)
    if kind is TemplateOptions:
        return decode(kind, value, variables=json.loads(value.variables_json or "{}"))
    return decode(kind, value)


def _message(message: Proto) -> Message:
    parts = message.parts
    return decode(
        Message,
        message,
        text="".join(part.text for part in parts),
        reasoning="".join(part.reasoning for part in parts),
        tool_calls=[decode(ToolCall, p.tool_call) for p in parts if p.HasField("tool_call")],
    )


def _tool(tool: Proto) -> Tool:
    if not tool.definition_json:
        return Tool(tool.name, tool.description, json.loads(tool.parameters_json or "null"))
    whole = json.loads(tool.definition_json)
    function = whole.get("function", whole)
    return Tool(function.get("name"), function.get("description", ""), function.get("parameters"))
