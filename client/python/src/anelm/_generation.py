"""Reads a reply, runs the tools that it calls, gives the model their results, and asks again."""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from anelm import _api, _encode
from anelm._api import Proto
from anelm._decode import decode
from anelm._model_name import resolve
from anelm._plan import Invoke, Plan, notify, refuse
from anelm._transport import Call, Transport
from anelm.errors import InvalidRequestError, ToolRoundsExceededError
from anelm.inputs import Message, ModelName, Role, ToolCall
from anelm.options import ReplyOptions
from anelm.results import Delta, FinishReason, GenerateResult, Progress, ToolCallDelta
from anelm.tools import Tool

Functions: TypeAlias = Mapping[str, Callable[[dict[str, Any]], object]]

_DEFAULT_ROUNDS = 8
_log = logging.getLogger("anelm")


def functions_of(tools: Sequence[object]) -> Functions:
    return {tool.name: tool.run for tool in tools if isinstance(tool, Tool) and tool.run}


def generate(
    transport: Transport,
    request: Proto,
    model: ModelName,
    functions: Functions,
    options: ReplyOptions,
) -> Plan[GenerateResult]:
    """Yields the deltas of every round."""
    max_rounds = options.get("max_rounds")
    if max_rounds is None:
        max_rounds = _DEFAULT_ROUNDS
    elif max_rounds < 1:
        raise InvalidRequestError("max_rounds must be at least 1")
    timeout = options.get("timeout")
    model = yield from resolve(transport, model, timeout)
    draft_model = yield from resolve(transport, options.get("draft_model") or "", timeout)
    request.MergeFrom(_api.request("Generate", model=model, draft_model=draft_model))
    if request.session and not request.request_id:
        request.request_id = transport.new_request_id()
    first_id = request.request_id
    on_message = options.get("on_message")

    added: list[Message] = []
    for round_number in range(1, max_rounds + 2):
        result = yield from _read_reply(transport, request, added, options)
        added = [*result.messages]
        yield from notify(on_message, added[-1])
        calls = result.tool_calls
        # A reply that calls a tool without code is the caller's to answer.
        if result.finish_reason is not FinishReason.TOOL_CALLS or not (
            calls and all(call.name in functions for call in calls)
        ):
            return result
        if round_number > max_rounds:
            break
        for call in calls:
            added.append(Message.tool_result(call, (yield from _run(functions, call))))
            yield from notify(on_message, added[-1])
        # A session already holds the reply.
        _continue_with(request, added[-len(calls) - (not request.session) :])
        request.request_id = first_id and f"{first_id}/{round_number}"
    raise ToolRoundsExceededError(
        f"the model still calls tools after {max_rounds} rounds; allow more with max_rounds, or "
        "make the tools' results clearer"
    )


def _continue_with(request: Proto, messages: list[Message]) -> None:
    if request.session:
        request.ClearField("input")
    request.MergeFrom(_api.request("Generate", input=_encode.model_input(messages, chat=True)))
    request.ClearField("reply_start")
    # A choice that stayed forced would never let the model answer.
    request.tool_use.ClearField("choice")
    request.tool_use.ClearField("name")


def _run(functions: Functions, call: ToolCall) -> Plan[str]:
    """What the model is told of one call, even if it fails."""
    from anelm._schema import to_json

    try:
        value = yield Invoke(functools.partial(functions[call.name], call.arguments))
        if not inspect.iscoroutine(value):
            return (value if isinstance(value, str) else to_json(value)).encode().decode()
    except Exception as error:
        _log.info("the tool %s failed", call.name, exc_info=True)
        return f"error: {str(error) or type(error).__name__}".encode(errors="replace").decode()
    refuse(value, f"the tool {call.name}")


def _read_reply(
    transport: Transport, request: Proto, earlier: list[Message], options: ReplyOptions
) -> Plan[GenerateResult]:
    deltas: list[Delta] = []
    with contextlib.closing(Call(transport, request, options.get("timeout"))) as call:
        while not _is_result(event := (yield from call.read(_is_result))):
            if event.HasField("delta"):
                deltas.append(decode(Delta, event.delta))
                yield deltas[-1]
            elif event.HasField("progress"):
                yield from notify(options.get("on_progress"), decode(Progress, event.progress))

    text = "".join(delta.text for delta in deltas)
    message = Message(
        Role.ASSISTANT,
        request.reply_start + text,
        reasoning="".join(delta.reasoning for delta in deltas),
        tool_calls=_whole_calls([piece for delta in deltas for piece in delta.tool_calls]),
        id=event.result.message_id,
    )
    return decode(
        GenerateResult,
        event.result,
        text=text,
        reasoning=message.reasoning,
        tool_calls=message.tool_calls,
        messages=[*earlier, message],
        token_ids=[token for delta in deltas for token in delta.token_ids],
        logprobs=[place for delta in deltas for place in delta.logprobs],
    )


def _is_result(event: Proto) -> bool:
    return bool(event.HasField("result"))


def _whole_calls(pieces: list[ToolCallDelta]) -> list[ToolCall]:
    by_index: dict[int, list[ToolCallDelta]] = {}
    for piece in pieces:
        by_index.setdefault(piece.index, []).append(piece)
    return [
        ToolCall(own[0].id, own[0].name, "".join(piece.arguments_json for piece in own))
        for own in by_index.values()
    ]
