"""The keyword arguments that calls share. None is the same as leaving one out.

The comments in proto/anelm/v1/ give each default and limit.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypedDict

from anelm.inputs import Message, MessageLike, ModelName
from anelm.results import Progress
from anelm.tools import ToolLike

Priority: TypeAlias = Literal["interactive", "normal", "background"]
OnProgress: TypeAlias = Callable[[Progress], object]


class ReplyOptions(TypedDict, total=False):
    """For any reply. Sampling defaults to the model's own."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None

    max_tokens: int | None
    stop: str | Sequence[str] | None
    ignore_end_tokens: bool | None
    reply_start: str | None  # the start of the answer, which the deltas and the result leave out
    logprobs: int | None  # asks for them, with this many alternatives
    reasoning: bool | None  # whether a model that can think does so
    reasoning_budget: int | None  # in tokens

    # What the answer must look like: at most one of these.
    schema: Any  # a type that pydantic knows, or a JSON Schema as a dict or as text
    json_object: bool | None
    regex: str | None
    choices: Sequence[str] | None
    lark: str | None

    tool_choice: Literal["auto", "none", "required"] | None  # binds a tool loop's first reply
    tool_name: str | None  # the one tool that the first reply calls
    single_tool_call: bool | None
    strict_tools: bool | None  # refuses a schema that cannot be wholly enforced
    drop_unsupported_tools: bool | None
    max_rounds: int | None  # of tool calls; default 8
    on_message: Callable[[Message], object] | None  # gets each reply and each tool's result

    priority: Priority | None
    no_fallback: bool | None
    no_speculation: bool | None
    draft_model: ModelName | None
    timeout: float | None  # in seconds, for each reply of a tool loop; default: the client's
    on_progress: OnProgress | None


class ChatOptions(TypedDict, total=False):
    """What a chat template is given beside the input."""

    system: str | None  # a system message, to go first
    tools: Sequence[ToolLike] | None
    template_variables: Mapping[str, Any] | None
    template_time: datetime | None  # what the template takes for the present


class GenerateOptions(ReplyOptions, ChatOptions, total=False):
    """For a reply that belongs to no session."""

    cache_scope: str | None


class TurnOptions(ReplyOptions, total=False):
    """For a reply in a session."""

    request_id: str | None  # a turn that repeats one gives the stored reply


class SessionOptions(ChatOptions, total=False):
    """For a new session, and all of its turns."""

    name: str | None  # unique within the app
    messages: Sequence[MessageLike] | None  # the first ones
    kind: Literal["chat", "tokens"] | None
    persistent: bool | None  # keeps it on disk, so that it outlives the daemon
    overflow: Literal["error", "drop_oldest"] | None  # when it no longer fits the context
    cache_scope: str | None
    timeout: float | None


class Point(TypedDict, total=False):
    """A place in a session, before which all is kept: at most one of these."""

    turns_back: int | None  # a turn starts at a user message that follows another role's
    length: int | None  # in messages or, in a token session, tokens
    after_message_id: str | None
