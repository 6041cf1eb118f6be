"""Users' values as the fields of requests, in the form that _api.request() takes."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from anelm.errors import InvalidRequestError
from anelm.inputs import Infill, Input, Message, MessageLike, RawText, Role, Tokens, ToolCall
from anelm.options import ChatOptions, Point, ReplyOptions
from anelm.tools import Tool, ToolLike

Fields: TypeAlias = dict[str, Any]

_SAMPLING = (
    *("temperature", "top_k", "top_p", "min_p", "seed"),
    *("repetition_penalty", "presence_penalty", "frequency_penalty"),
)
_AS_THEY_ARE = (
    *("max_tokens", "ignore_end_tokens", "reply_start", "logprobs"),
    *("no_fallback", "no_speculation", "cache_scope", "request_id"),
)
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_LABELS = {
    "role": ("ROLE", ("system", "user", "assistant", "tool")),
    "priority": ("PRIORITY", ("interactive", "normal", "background")),
    "tool_choice": ("TOOL_CHOICE", ("auto", "none", "required")),
    "kind": ("SESSION_KIND", ("chat", "tokens")),
    "overflow": ("OVERFLOW", ("error", "drop_oldest")),
}


def check_keywords(given: Mapping[str, object], allowed: Any) -> None:
    """Python does not hold **options to their TypedDict, and a misspelt one must not be lost."""
    for key in sorted(given.keys() - allowed.__optional_keys__):
        import difflib

        near = difflib.get_close_matches(key, allowed.__optional_keys__, n=1)
        advice = f"did you mean {near[0]!r}?" if near else f"see anelm.{allowed.__name__}"
        raise TypeError(f"unexpected keyword argument {key!r}; {advice}")


def hold_to_type(options: ReplyOptions, kind: object) -> None:
    """Gives `options` the schema of `kind`, unless they have a constraint of their own."""
    if kind is None or isinstance(kind, str | Mapping):
        raise TypeError("extract() takes a type; for a JSON Schema, ask for a reply with `schema=`")
    if _constraint(options) is None:
        options["schema"] = kind


def label(field: str, value: str | None) -> str | None:
    prefix, allowed = _LABELS[field]
    if value is not None and value not in allowed:
        raise InvalidRequestError(f"{field} cannot be {value!r}; choose from {', '.join(allowed)}")
    return None if value is None else f"{prefix}_{value.upper()}"


def duration(seconds: float | None) -> Fields | None:
    if seconds is None:
        return None
    if not 0 <= seconds < math.inf:
        raise InvalidRequestError(
            f"keep_alive cannot be {seconds}; give it in seconds, or pin the model to keep it"
        )
    return {"seconds": int(seconds), "nanos": int(seconds % 1 * 1e9)}


def point(given: Point) -> Fields | None:
    check_keywords(given, Point)
    return _at_most_one({**given})


def messages(given: Iterable[MessageLike], system: str | None = None) -> list[Fields]:
    first = [] if system is None else [Message.system(system)]
    return [_message(each) for each in (*first, *given)]


def model_input(given: Input, *, chat: bool, options: ChatOptions | None = None) -> Fields:
    """`chat` is whether a str is a user message."""
    options = options or {}
    template = template_options(options)
    if isinstance(given, str):
        given = Message.user(given) if chat else RawText(given)
    if isinstance(given, RawText | Tokens | Infill):
        if template or options.get("system") is not None:
            raise InvalidRequestError(
                "only a chat takes a system message, tools or a template's options; give messages "
                "as the input"
            )
        if isinstance(given, RawText):
            return {"text": given.text}
        if isinstance(given, Tokens):
            return {"tokens": {"ids": list(given.ids)}}
        return {"infill": {"prefix": given.prefix, "suffix": given.suffix}}
    listed = [given] if isinstance(given, Message | Mapping) else given
    if not isinstance(listed, Iterable) or isinstance(listed, bytes):
        raise TypeError(f"an input is a str or messages, not {type(given).__name__}")
    return {"chat": {"messages": messages(listed, options.get("system")), "options": template}}


def template_options(options: ChatOptions) -> Fields | None:
    fields: Fields = {}
    if tools := options.get("tools"):
        fields["tools"] = [_tool(tool) for tool in described(tools)]
    if variables := options.get("template_variables"):
        fields["variables_json"] = _json(variables)
    if time := options.get("template_time"):
        fields["time"] = {"seconds": math.floor(time.timestamp())}
    return fields or None


def described(tools: Sequence[ToolLike] | None) -> list[Tool | Mapping[str, Any]]:
    return [t if isinstance(t, Tool | Mapping) else Tool.from_function(t) for t in tools or ()]


def reply_options(options: ReplyOptions) -> Fields:
    given: Mapping[str, Any] = options
    stop = options.get("stop")
    return {key: given.get(key) for key in _AS_THEY_ARE} | {
        "sampling": {key: given.get(key) for key in _SAMPLING}
        | {"logit_bias": dict(options.get("logit_bias") or {})},
        "stop": [stop] if isinstance(stop, str) else stop,
        "priority": label("priority", options.get("priority")),
        "constraint": _constraint(options),
        "reasoning": _unless_empty(
            enabled=options.get("reasoning"), budget_tokens=options.get("reasoning_budget")
        ),
        "tool_use": _unless_empty(
            choice=label("tool_choice", options.get("tool_choice")),
            name=options.get("tool_name"),
            single_call=options.get("single_tool_call"),
            strict=options.get("strict_tools"),
            drop_if_unsupported=options.get("drop_unsupported_tools"),
        ),
    }


def _unless_empty(**fields: object) -> Fields | None:
    return {key: value for key, value in fields.items() if value is not None} or None


def _at_most_one(fields: Fields) -> Fields | None:
    chosen = _unless_empty(**fields)
    if chosen and len(chosen) > 1:
        raise InvalidRequestError(f"{' and '.join(chosen)} exclude each other; give one of them")
    return chosen


def _json(value: Mapping[str, Any]) -> str:
    return json.dumps(dict(value), ensure_ascii=False)


def _constraint(options: ReplyOptions) -> Fields | None:
    schema, choices = options.get("schema"), options.get("choices")
    if isinstance(choices, str):
        raise TypeError("`choices` is a list of texts, not one str")
    if not (schema is None or isinstance(schema, str | Mapping)):
        from anelm._schema import schema_of

        schema = schema_of(schema)
    return _at_most_one(
        {
            "json_schema": _json(schema) if isinstance(schema, Mapping) else schema,
            "json_object": options.get("json_object") or None,
            "regex": options.get("regex"),
            "choices": None if choices is None else {"texts": list(choices)},
            "lark": options.get("lark"),
        }
    )


def _tool(tool: Tool | Mapping[str, Any]) -> Fields:
    if not isinstance(tool, Tool):
        return {"definition_json": _json(tool)}
    parameters = "" if tool.parameters is None else _json(tool.parameters)
    return {"name": tool.name, "description": tool.description, "parameters_json": parameters}


def _message(given: MessageLike) -> Fields:
    message = given if isinstance(given, Message) else _from_openai(given)
    parts: list[Fields] = [{"reasoning": message.reasoning}] if message.reasoning else []
    if message.text or not message.tool_calls:
        parts.append({"text": message.text})
    parts += [
        {"tool_call": {"id": call.id, "name": call.name, "arguments_json": call.arguments_json}}
        for call in message.tool_calls
    ]
    return {
        "role": label("role", message.role),
        "parts": parts,
        "name": message.name,
        "tool_call_id": message.tool_call_id,
    }


def _from_openai(given: Mapping[str, Any]) -> Message:
    if not isinstance(given, Mapping):
        raise TypeError(f"a message is an anelm.Message or a dict, not {type(given).__name__}")
    role = "system" if given.get("role") == "developer" else given.get("role", "")
    label("role", role or "")
    if "content" not in given and not given.get("tool_calls"):
        raise InvalidRequestError('a message has no "content"; put its text under that key')
    content = given.get("content") or ""
    parts = content if isinstance(content, list) else [{"text": content}]
    texts = [part.get("text") if isinstance(part, Mapping) else part for part in parts]
    if given.get("images") or not all(isinstance(text, str) for text in texts):
        raise InvalidRequestError("a message holds something other than text; leave that out")
    return Message(
        Role(role),
        "".join(map(str, texts)),
        reasoning=next(filter(None, map(given.get, _REASONING_KEYS)), ""),
        tool_calls=[_call_from_openai(call) for call in given.get("tool_calls") or ()],
        name=given.get("name") or given.get("tool_name") or "",
        tool_call_id=given.get("tool_call_id") or "",
    )


def _call_from_openai(call: Mapping[str, Any]) -> ToolCall:
    function = call.get("function", call)
    arguments = function.get("arguments") or {}
    text = arguments if isinstance(arguments, str) else _json(arguments)
    return ToolCall(call.get("id", ""), function.get("name", ""), text)
