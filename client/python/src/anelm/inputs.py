"""What a model reads."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, TypeAlias


class Role(StrEnum):
    UNKNOWN = "unknown"  # newer than this SDK
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The assistant's request to run a tool."""

    id: str
    name: str
    arguments_json: str

    @property
    def arguments(self) -> dict[str, Any]:
        """Raises ValueError if the reply was cut in the middle of the call."""
        return dict(json.loads(self.arguments_json))


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a conversation. A control token's spelling in it stays plain text."""

    role: Role
    text: str = ""
    _: KW_ONLY
    reasoning: str = ""  # the assistant's thought, without its markers
    tool_calls: list[ToolCall] = field(default_factory=list)
    name: str = ""  # the speaker's or the tool's, for templates that show it
    tool_call_id: str = ""  # in a tool message, the call that it answers
    id: str = ""  # set by a session; never sent

    @staticmethod
    def system(text: str) -> "Message":
        return Message(Role.SYSTEM, text)

    @staticmethod
    def user(text: str) -> "Message":
        return Message(Role.USER, text)

    @staticmethod
    def assistant(text: str) -> "Message":
        return Message(Role.ASSISTANT, text)

    @staticmethod
    def tool_result(call: ToolCall, text: str) -> "Message":
        return Message(Role.TOOL, text, name=call.name, tool_call_id=call.id)


@dataclass(frozen=True, slots=True)
class RawText:
    """Text with no template. A control token's spelling in it is that token."""

    text: str


@dataclass(frozen=True, slots=True)
class Tokens:
    """Token ids, used as they are."""

    ids: Sequence[int]


@dataclass(frozen=True, slots=True)
class Infill:
    """A gap to fill, for a code model that has the tokens for it."""

    prefix: str
    suffix: str


# A dict is a message in OpenAI's form, such as {"role": "user", "content": "Hello"}.
MessageLike: TypeAlias = Message | Mapping[str, Any]

# A str is one user message where a reply is asked for, and in a chat session. Elsewhere it is raw.
Input: TypeAlias = str | MessageLike | Sequence[MessageLike] | RawText | Tokens | Infill

# An alias, a Hub repo id with an optional "@revision", or a path. "" is the alias "default".
ModelName: TypeAlias = str | os.PathLike[str]
