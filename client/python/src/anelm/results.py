"""What the daemon answers. Fields have the names of proto/anelm/v1/, and spans are in seconds."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeVar

from anelm.errors import IncompleteOutputError
from anelm.inputs import Message, ToolCall
from anelm.tools import Tool

T = TypeVar("T")

# In each enum, UNKNOWN is a value that is newer than this SDK.


class Stage(StrEnum):
    UNKNOWN = "unknown"
    DOWNLOADING = "downloading"  # counts bytes
    LOADING = "loading"  # counts bytes
    READING_PROMPT = "reading_prompt"  # counts tokens
    COMPILING = "compiling"  # counts programs
    CHECKING = "checking"  # counts checks


class FinishReason(StrEnum):
    UNKNOWN = "unknown"
    STOP = "stop"  # an end token or a stop string
    LENGTH = "length"  # `max_tokens`, or a full context
    INTERRUPTED = "interrupted"  # Session.interrupt()
    TOOL_CALLS = "tool_calls"  # it waits for a Message.tool_result() for each call


class SessionKind(StrEnum):
    UNKNOWN = "unknown"
    CHAT = "chat"
    TOKENS = "tokens"


class Overflow(StrEnum):
    UNKNOWN = "unknown"
    ERROR = "error"
    DROP_OLDEST = "drop_oldest"


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a wait has come."""

    stage: Stage
    done: int
    total: int  # 0 when unknown
    item: str  # the file in hand, or the cause of a pause, if any


@dataclass(frozen=True, slots=True)
class ToolCallDelta:
    """A piece of a tool call. Only a call's first piece has its id and name."""

    index: int
    id: str
    name: str
    arguments_json: str


@dataclass(frozen=True, slots=True)
class TokenLogprob:
    """In nats, with no sampling settings or constraint applied."""

    token_id: int
    piece: bytes  # may be part of a character
    logprob: float


@dataclass(frozen=True, slots=True)
class Logprobs:
    """One place in a reply."""

    chosen: TokenLogprob
    top: list[TokenLogprob]  # best first


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of a reply, in whole characters. Text may trail its tokens."""

    text: str
    reasoning: str
    token_ids: list[int]
    tool_calls: list[ToolCallDelta]
    logprobs: list[Logprobs]


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int  # with a session's history
    cached_tokens: int  # those of the prompt that needed no computing
    generated_tokens: int
    guessed_tokens: int
    accepted_guesses: int
    reasoning_tokens: int


@dataclass(frozen=True, slots=True)
class Timings:
    load: float  # downloading and loading the model
    prompt: float  # from then until the first token
    generation: float  # from the first token to the last


@dataclass(frozen=True, slots=True)
class GenerateResult:
    """A whole reply: after a tool loop, the last one. str() gives its text."""

    text: str
    reasoning: str
    tool_calls: list[ToolCall]  # the last is unfinished if the reply was cut short
    messages: list[Message]  # all that the call added to the chat: replies and tools' results
    token_ids: list[int]
    logprobs: list[Logprobs]
    finish_reason: FinishReason
    stop: str  # the stop string that ended it, if one did
    usage: Usage
    timings: Timings
    model: str
    backend: str
    seed: int  # repeats it
    message_id: str  # in a chat session
    fallback_reason: str  # why the daemon's first choice did not serve all of it, if so
    context_full: bool
    dropped_message_ids: list[str]  # what left the session to make room
    replayed: bool  # the session already held a turn with this request id
    warnings: list[str]  # what was not done as asked

    def __str__(self) -> str:
        return self.text

    def parse(self, kind: type[T]) -> T:
        """The answer as a value. IncompleteOutputError unless the model itself ended it."""
        from anelm._schema import parse

        if self.finish_reason is FinishReason.STOP and not self.stop:
            return parse(kind, self.messages[-1].text)  # which has any `reply_start`
        if self.stop:
            cause = "a stop string cut it; ask without one"
        elif self.finish_reason is FinishReason.TOOL_CALLS:
            cause = "the model called a tool; answer the call, or give the tool as a function"
        elif self.context_full:
            cause = "the context is full; shorten the prompt"
        elif self.finish_reason is FinishReason.LENGTH:
            cause = "it reached max_tokens; allow more"
        else:
            cause = "it was interrupted; ask again"
        raise IncompleteOutputError(f"the reply ended before its value was whole: {cause}")


@dataclass(frozen=True, slots=True)
class TokenizeResult:
    token_ids: list[int]
    text: str  # the rendered prompt for a chat; else the input as text


@dataclass(frozen=True, slots=True)
class TokenScore:
    token_id: int
    logprob: float
    top_token_id: int  # the likeliest token in its place
    top_logprob: float


@dataclass(frozen=True, slots=True)
class ScoreResult:
    tokens: list[TokenScore]
    total_logprob: float
    backend: str
    fallback_reason: str


@dataclass(frozen=True, slots=True)
class Embedding:
    values: list[float]
    token_count: int
    truncated: bool


@dataclass(frozen=True, slots=True)
class EmbedResult:
    embeddings: list[Embedding]  # one for each input
    fingerprint: str  # vectors can be compared only if this is the same
    model: str
    backend: str

    @property
    def vectors(self) -> list[list[float]]:
        """The values alone, as numpy.array() takes them."""
        return [embedding.values for embedding in self.embeddings]


@dataclass(frozen=True, slots=True)
class TemplateOptions:
    tools: list[Tool]
    variables: dict[str, Any]
    time: datetime | None


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """A session as of its last finished turn. Only Session.get() fills in its content."""

    id: str
    name: str
    app: str
    model: str
    kind: SessionKind
    messages: list[Message]
    token_ids: list[int]
    options: TemplateOptions
    message_count: int
    token_count: int
    cached_tokens: int  # that the KV cache holds now
    busy: bool
    create_time: datetime
    update_time: datetime
    persistent: bool
    overflow: Overflow
    cache_scope: str
    model_revision: str


@dataclass(frozen=True, slots=True)
class SessionChange:
    session: SessionInfo
    message_ids: list[str]  # of the new messages, in order
    dropped_message_ids: list[str]


@dataclass(frozen=True, slots=True)
class Sampling:
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: dict[int, float]
    seed: int | None


@dataclass(frozen=True, slots=True)
class FormatBytes:
    format: str
    bytes: int


@dataclass(frozen=True, slots=True)
class Residency:
    """A loaded model's place."""

    backend: str
    weights: str
    memory_bytes: int
    form: str
    fallback_reason: str
    formats: list[FormatBytes]
    context_tokens: int
    simulated: bool
    fallback_memory_bytes: int
    pinned: bool
    expire_time: datetime | None  # None while it is busy or pinned
    busy: bool


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model on this machine."""

    name: str
    revision: str
    path: str
    architecture: str
    parameters: int
    disk_bytes: int
    context_tokens: int  # for a prompt and its reply together
    chat: bool
    tools: bool
    reasoning: bool
    infill: bool
    embedding_dimensions: int  # 0 unless it is an embedding model
    greedy_only: bool  # it gives only its likeliest token, so it cannot sample or be constrained
    warnings: list[str]  # its known defects
    default_sampling: Sampling
    residency: Residency | None  # set while it is in memory


@dataclass(frozen=True, slots=True)
class Alias:
    """A short name for a model, with settings of its own. An unset one is the daemon's."""

    name: str
    model: str
    backend: str = ""
    weights: str = ""
    context_tokens: int = 0
    keep_alive: float | None = None
    pinned: bool = False
    draft_model: str = ""


@dataclass(frozen=True, slots=True)
class NeuralEngineStatus:
    started: bool
    chip: str
    simulated: bool
    programs_loaded: int
    program_budget: int


@dataclass(frozen=True, slots=True)
class DaemonStatus:
    version: str
    pid: int
    uptime: float
    socket: str
    backends: list[str]
    cpu_kernels: str
    threads: int
    kv_used_bytes: int
    kv_budget_bytes: int
    weights_used_bytes: int
    weights_budget_bytes: int
    loaded_models: list[ModelInfo]
    sessions: int
    active_requests: int
    caller_uid: int
    caller_app: str
    caller_is_admin: bool
    neural_engine: NeuralEngineStatus | None
    activated_by: str
    executable: str
    config_file: str
    state_dir: str
    hub_cache: str
