"""Whole replies of the Generate call, for tests that drive it through stubs."""

import json
from dataclasses import dataclass, field


@dataclass
class Call:
    id: str
    name: str
    arguments_json: str = ""


@dataclass
class Reply:
    text: str = ""
    reasoning: str = ""
    token_ids: list = field(default_factory=list)
    logprobs: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    call_pieces: int = 0
    finish: str = ""
    result: object = None

    @property
    def called(self):
        return [(call.name, json.loads(call.arguments_json)) for call in self.calls]


def collect(pb, events):
    reply = Reply()
    for event in events:
        reply.text += event.delta.text
        reply.reasoning += event.delta.reasoning
        reply.token_ids += event.delta.token_ids
        reply.logprobs += event.delta.logprobs
        for piece in event.delta.tool_calls:
            if piece.index == len(reply.calls):
                reply.calls.append(Call(piece.id, piece.name))
            else:
                assert (piece.index, piece.id, piece.name) == (len(reply.calls) - 1, "", "")
            reply.calls[-1].arguments_json += piece.arguments_json
            reply.call_pieces += 1
        if event.HasField("result"):
            reply.result = event.result
            name = pb.FinishReason.Name(event.result.finish_reason)
            reply.finish = name.removeprefix("FINISH_REASON_").lower()
    return reply


def message(role, text, **fields):
    return {"role": f"ROLE_{role.upper()}", "parts": [{"text": text}], **fields}


def chat(*messages, tools=()):
    """An Input. A string is the user's message."""
    turns = [message("user", one) if isinstance(one, str) else one for one in messages]
    return {"chat": {"messages": turns, **({"options": {"tools": tools}} if tools else {})}}


def tool(name, description="", **schema):
    parameters = json.dumps({"type": "object", **schema}, ensure_ascii=False)
    return {"name": name, "description": description, "parameters_json": parameters}
