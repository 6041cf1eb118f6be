"""Makes up requests from the API's descriptors, so that a new field is tried once it exists.

Most values are usual ones, or few requests would get past the first check.
"""

import json
import math
import random

from google.protobuf.descriptor import FieldDescriptor as Field

ODD_SHARE = 0.015
ODD_TEXTS = (
    *("", " ", "\0", "a\0b", "\n", "\x1b[2J", "\ufeff", "\U0010ffff", "e\u0301" * 40, "x" * 3000),
    *("{", "[]", "null", '"', "{}", '{"a": 1e999}', '{"a": "\\ud800"}', "[" * 100, "{{ 7 * 7 }}"),
    *("<|im_end|>", "<think>", "</tool_call>", "%s%n", "{0}", "(a*)*b", "-1", "a/b@", "a/b:.gguf"),
)
ODD_WHOLE_NUMBERS = (0, -1, 127, 128, 129, 2047, 2048, 65536, 2**31 - 1, -(2**31))
ODD_LONG_NUMBERS = (2**32, 253402300800, 2**63 - 1, -(2**63))
ODD_REALS = (0, -1, 1e-38, 0.01, 100, -100, 3e38, math.inf, -math.inf, math.nan)

SCHEMAS = [
    json.dumps(schema)
    for schema in (
        {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]},
        {"type": "object", "properties": {"a": {"$ref": "#"}}},
        {"type": "object", "properties": {"é": {"enum": [1, "b"]}}, "additionalProperties": False},
        {"type": "array", "items": {"type": "string", "maxLength": 3}},
    )
]
PROSE = ("Hello", "Once upon a time", " ", "a", "é😀", "la la la la la la", "word " * 30)
# By a field's name. Any other string is prose.
USUAL_TEXTS = {
    "name": ("one", "two", "three", "four", "five"),
    **dict.fromkeys(("id", "tool_call_id", "request_id", "cache_scope"), ("a", "b", "c")),
    **dict.fromkeys(("first_message_id", "last_message_id"), ("msg_1", "msg_2", "msg_3")),
    "after_message_id": ("msg_1", "msg_2", "msg_3"),
    **dict.fromkeys(("json_schema", "parameters_json"), SCHEMAS),
    "definition_json": ('{"type": "function", "function": {"name": "six"}}',),
    "arguments_json": ("{}", '{"a": 1}'),
    "variables_json": ('{"enable_thinking": false}', '{"messages": 1}', '{"tools": [7]}'),
    "regex": ("[a-c]{1,9}", "é+", "(yes|no)?"),
    "lark": ('start: "a" start | "b"',),
    "backend": ("auto", "cpu", "ane"),
    "weights": ("auto", "fp16", "int8", "int4"),
    "level": ("debug", "info"),
    "prompt_name": ("query",),
}
USUAL_RANGES = {
    **dict.fromkeys(("ids", "token_ids", "key"), (0, 255)),
    **dict.fromkeys(("length", "turns_back"), (0, 3)),
    "context_tokens": (16, 200),
}
# How often a field is set, by its name, where that is not the default.
DEFAULT_SHARE = 0.25
SHARES = {
    **dict.fromkeys(("model", "session", "name", "alias", "input", "inputs", "continuation"), 0.99),
    **dict.fromkeys(("messages", "role", "parts", "point", "first_message_id"), 0.99),
    **dict.fromkeys(("ids", "token_ids", "texts", "max_tokens", "level"), 0.99),
    **dict.fromkeys(("persistent", "sampling"), 0.5),
    **dict.fromkeys(("definition_json", "draft_model", "tool_use", "reasoning", "all"), 0.1),
}


class Inventor:
    def __init__(self, seed, models, embedding_model):
        self.chance = random.Random(seed)
        self.embedding_model = embedding_model
        self.texts = USUAL_TEXTS | {"model": models, "draft_model": models}

    def fill(self, message):
        descriptor = message.DESCRIPTOR
        fields = [
            field
            for field in descriptor.fields
            if not _is_one_of_several(field) and self.happens(SHARES.get(field.name, DEFAULT_SHARE))
        ]
        for choice in descriptor.oneofs:
            if len(choice.fields) > 1 and not self.happens(ODD_SHARE):
                # The first is the commonest, such as a chat among inputs.
                fields.append(self.chance.choice([*choice.fields, *choice.fields[:1] * 3]))
        for field in fields:
            self.set(message, field)
        if self.happens(0.9):
            self.reconcile(message)
        return message

    def reconcile(self, message):
        """Drops what other fields rule out."""
        match message.DESCRIPTOR.name:
            case "Message" if not all(part.HasField("text") for part in message.parts):
                message.role = "ROLE_ASSISTANT"
            case "GenerateRequest":
                if self.happens(0.5):
                    message.ClearField("session")
                else:
                    message.ClearField("model")
                    message.ClearField("cache_scope")
                    if not message.input.HasField("chat") and self.happens(0.7):
                        self.fill(message.input.chat)
                    if message.input.HasField("chat"):
                        message.input.chat.ClearField("options")
                message.ignore_end_tokens &= not message.HasField("constraint")
            case "CreateSessionRequest" if message.kind == 2:  # tokens
                for name in ("messages", "options", "overflow"):
                    message.ClearField(name)
            case "ForkSessionRequest":
                message.ClearField("model")
            case "EmbedRequest":
                message.model = self.embedding_model
                for one in message.inputs:
                    if not one.HasField("tokens"):
                        one.text = self.chance.choice(PROSE)
            case "ScoreRequest" if not message.continuation.HasField("tokens"):
                message.continuation.text = self.chance.choice(PROSE)

    def happens(self, share):
        return self.chance.random() < share

    def set(self, message, field):
        target, inner = getattr(message, field.name), field.message_type
        if not field.is_repeated:
            if inner is None:
                setattr(message, field.name, self.value(field))
            else:
                self.fill(target).SetInParent()
            return
        most = 40 if field.type == Field.TYPE_INT32 else 2
        for _ in range(self.chance.randint(1, most)):
            if inner is None:
                target.append(self.value(field, odd_share=ODD_SHARE / most))
            elif inner.GetOptions().map_entry:
                target[self.value(inner.fields[0])] = self.value(inner.fields[1])
            else:
                self.fill(target.add())

    def value(self, field, odd_share=ODD_SHARE):
        odd, pick = self.happens(odd_share), self.chance.choice
        match field.cpp_type:
            case Field.CPPTYPE_STRING:
                return pick(ODD_TEXTS if odd else self.texts.get(field.name, PROSE))
            case Field.CPPTYPE_BOOL:
                return not odd
            case Field.CPPTYPE_ENUM:
                return pick((0, -1, 99)) if odd else pick(field.enum_type.values[1:]).number
            case Field.CPPTYPE_FLOAT | Field.CPPTYPE_DOUBLE:
                return pick(ODD_REALS) if odd else self.chance.uniform(0.1, 1)
        if not odd:
            return self.chance.randint(*USUAL_RANGES.get(field.name, (1, 20)))
        if field.cpp_type == Field.CPPTYPE_INT32:
            return pick(ODD_WHOLE_NUMBERS)
        number = pick(ODD_WHOLE_NUMBERS + ODD_LONG_NUMBERS)
        return number if field.cpp_type == Field.CPPTYPE_INT64 else number % 2**64


def _is_one_of_several(field):
    return field.containing_oneof is not None and len(field.containing_oneof.fields) > 1
