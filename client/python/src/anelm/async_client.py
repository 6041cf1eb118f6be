"""The SDK for asyncio. generate.py writes this file from client.py."""

import os
from collections.abc import Iterable, Sequence
from typing import Self, TypeVar, Unpack

from anelm._calls import ClientCalls, SessionCalls
from anelm._encode import hold_to_type
from anelm._plan import Plan, Run
from anelm._transport import Transport
from anelm.inputs import Input, MessageLike, ModelName, Tokens
from anelm.options import (
    ChatOptions,
    GenerateOptions,
    OnProgress,
    Point,
    Priority,
    SessionOptions,
    TurnOptions,
)
from anelm.results import (
    Alias,
    DaemonStatus,
    Delta,
    EmbedResult,
    GenerateResult,
    ModelInfo,
    ScoreResult,
    SessionChange,
    SessionInfo,
    TokenizeResult,
)
from anelm.tools import ToolLike

T = TypeVar("T")


class AsyncReply:
    """A reply as it is written: an iterator of deltas. The first read sends the request.

    Dropping it, or leaving its `async with` block, cancels what is left of it.
    """

    def __init__(self, plan: Plan[GenerateResult]) -> None:
        self._run = Run(plan)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delta:
        delta: Delta | None = await self._run.next_async()
        if delta is None:
            raise StopAsyncIteration
        return delta

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    async def wait(self) -> GenerateResult:
        """Reads to the end, and gives the whole reply, with the pieces that were already read."""
        return await self._run.finish_async()

    def cancel(self) -> None:
        """Hangs up, from any thread. Reading raises CancelledError, and the turn is undone."""
        self._run.cancel()


class AsyncSession:
    """A handle to a conversation that the daemon keeps, with its KV cache.

    The session outlives the handle. Leaving its `async with` block deletes it, unless it
    is persistent.
    """

    def __init__(self, calls: SessionCalls) -> None:
        self._calls = calls

    def __repr__(self) -> str:
        return f"<anelm.AsyncSession {self.name or self.id} of {self._calls.info.model}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await Run(self._calls.leave()).finish_async()

    @property
    def id(self) -> str:
        return self._calls.info.id

    @property
    def name(self) -> str:
        return self._calls.info.name

    async def send(
        self, input: Input | None = None, **options: Unpack[TurnOptions]
    ) -> GenerateResult:
        """Takes a turn, and runs the tools that the model calls.

        The input and the reply join the session when the reply ends or is interrupted. After a
        cancel or an error they do not, though a tool loop's earlier rounds stay.
        """
        return await self.stream(input, **options).wait()

    def stream(self, input: Input | None = None, **options: Unpack[TurnOptions]) -> AsyncReply:
        """As send(), a piece at a time."""
        return AsyncReply(self._calls.send(input, options))

    async def extract(
        self, input: Input | None, kind: type[T], **options: Unpack[TurnOptions]
    ) -> T:
        """As send(), for a value of a type. The model does not see the type: say what you want."""
        hold_to_type(options, kind)
        result = await self.send(input, **options)
        return result.parse(kind)

    async def interrupt(self, *, timeout: float | None = None) -> bool:
        """Ends the turn in progress, and keeps what was said. False if there was none."""
        return await Run(self._calls.interrupt(timeout)).finish_async()

    async def append(
        self,
        input: Input,
        *,
        wait: bool = False,
        priority: Priority | None = None,
        request_id: str = "",
        timeout: float | None = None,
    ) -> SessionChange:
        """Adds to the session with no reply. With `wait`, returns once the model has read it."""
        return await Run(
            self._calls.append(input, wait, priority, request_id, timeout)
        ).finish_async()

    async def rewind(self, *, timeout: float | None = None, **point: Unpack[Point]) -> SessionInfo:
        """Drops all after a point: by default, the last turn."""
        return await Run(self._calls.rewind(point, timeout)).finish_async()

    async def replace_messages(
        self,
        first_id: str,
        last_id: str,
        messages: Sequence[MessageLike],
        *,
        timeout: float | None = None,
    ) -> SessionChange:
        """Puts `messages`, which may be none, in the place of a range. Both ends are included."""
        return await Run(
            self._calls.replace_messages(first_id, last_id, messages, timeout)
        ).finish_async()

    async def fork(
        self,
        *,
        name: str = "",
        persistent: bool = False,
        model: ModelName = "",
        timeout: float | None = None,
        **point: Unpack[Point],
    ) -> "AsyncSession":
        """Copies the session, whole or up to a point. The two share their KV cache and tools."""
        return AsyncSession(
            await Run(self._calls.fork(name, persistent, model, point, timeout)).finish_async()
        )

    async def get(self, *, timeout: float | None = None) -> SessionInfo:
        """The session with its messages, as of its last finished turn."""
        return await Run(self._calls.get(timeout)).finish_async()

    async def delete(self, *, timeout: float | None = None) -> None:
        """Ends the session. A turn in progress raises CancelledError."""
        await Run(self._calls.delete(timeout)).finish_async()


class AsyncClient:
    """The way to the daemon. It connects at its first call, and again after a restart.

    Threads, and children made by fork(), may share one. Failures raise anelm.Error.

    Args:
        socket: Default: ANELM_SOCKET, else the user's own, else the system's.
        app: Owns the names of this client's sessions. Default: Python's executable, which all
            scripts share.
        timeout: In seconds, for each call that sets none. Default: no limit, since a call may have
            to download a model.
        no_downloads: Refuses a call that would have to download a model.
        reconnect_timeout: How long a call waits for a daemon that has gone away. 0 never repeats.
    """

    def __init__(
        self,
        *,
        socket: str | os.PathLike[str] | None = None,
        app: str = "",
        timeout: float | None = None,
        no_downloads: bool = False,
        reconnect_timeout: float = 5.0,
    ) -> None:
        self._calls = ClientCalls(Transport(socket, app, timeout, no_downloads, reconnect_timeout))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the idle connections, as dropping the client does. A later call makes another."""
        self._calls.transport.close()

    async def generate(
        self, model: ModelName, input: Input, **options: Unpack[GenerateOptions]
    ) -> GenerateResult:
        """Gives a reply that belongs to no session, and runs the tools that the model calls."""
        return await self.stream(model, input, **options).wait()

    def stream(
        self, model: ModelName, input: Input, **options: Unpack[GenerateOptions]
    ) -> AsyncReply:
        """As generate(), a piece at a time."""
        return AsyncReply(self._calls.generate(model, input, options))

    async def extract(
        self, model: ModelName, input: Input, kind: type[T], **options: Unpack[GenerateOptions]
    ) -> T:
        """As generate(), for a value of a type. The model does not see it: say what you want."""
        hold_to_type(options, kind)
        result = await self.generate(model, input, **options)
        return result.parse(kind)

    async def embed(
        self,
        model: ModelName,
        inputs: str | Iterable[str | Tokens],
        *,
        dimensions: int | None = None,
        prompt_name: str = "",
        truncate: bool = False,
        priority: Priority | None = None,
        timeout: float | None = None,
    ) -> EmbedResult:
        """A vector for each input. `truncate` cuts one that is too long for the model."""
        plan = self._calls.embed(
            model, inputs, dimensions, prompt_name, truncate, priority, timeout
        )
        return await Run(plan).finish_async()

    async def tokenize(
        self,
        model: ModelName,
        input: Input,
        *,
        omit_generation_prompt: bool = False,
        timeout: float | None = None,
        **options: Unpack[ChatOptions],
    ) -> TokenizeResult:
        """What the model would read. Needs no weights. A str is raw text."""
        plan = self._calls.tokenize(model, input, omit_generation_prompt, timeout, options)
        return await Run(plan).finish_async()

    async def detokenize(
        self,
        model: ModelName,
        ids: Iterable[int],
        *,
        skip_special_tokens: bool = False,
        timeout: float | None = None,
    ) -> str:
        """The text of some tokens. Needs no weights."""
        return await Run(
            self._calls.detokenize(model, ids, skip_special_tokens, timeout)
        ).finish_async()

    async def score(
        self,
        model: ModelName,
        continuation: str | Tokens,
        *,
        context: Input | None = None,
        priority: Priority | None = None,
        no_fallback: bool = False,
        cache_scope: str = "",
        timeout: float | None = None,
    ) -> ScoreResult:
        """The log-probability of each token of `continuation`, after `context`."""
        plan = self._calls.score(
            model, continuation, context, priority, no_fallback, cache_scope, timeout
        )
        return await Run(plan).finish_async()

    async def create_session(
        self, model: ModelName, **options: Unpack[SessionOptions]
    ) -> AsyncSession:
        """Starts a session. The handle keeps the functions among `tools`, and runs them."""
        return AsyncSession(await Run(self._calls.create_session(model, options)).finish_async())

    async def open_session(
        self,
        id_or_name: str,
        *,
        model: ModelName = "",
        tools: Sequence[ToolLike] = (),
        timeout: float | None = None,
    ) -> AsyncSession:
        """Finds a session by id, or by name among this app's.

        `tools` gives the code for those that it was created with. With `model`, each turn is
        refused unless that is the session's.
        """
        return AsyncSession(
            await Run(self._calls.open_session(id_or_name, model, tools, timeout)).finish_async()
        )

    async def list_sessions(
        self, *, all_apps: bool = False, timeout: float | None = None
    ) -> list[SessionInfo]:
        """Oldest first, without their content."""
        return await Run(self._calls.list_sessions(all_apps, timeout)).finish_async()

    async def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        """The models on this machine."""
        return await Run(self._calls.list_models(timeout)).finish_async()

    async def get_model(self, model: ModelName, *, timeout: float | None = None) -> ModelInfo:
        """Describes a model on this machine. Never downloads."""
        return await Run(self._calls.get_model(model, timeout)).finish_async()

    async def pull_model(
        self, model: str, *, on_progress: OnProgress | None = None, timeout: float | None = None
    ) -> ModelInfo:
        """Downloads a model, or brings it up to date. A pull that was cut short resumes."""
        return await Run(self._calls.pull_model(model, on_progress, timeout)).finish_async()

    async def load_model(
        self,
        model: ModelName,
        *,
        keep_alive: float | None = None,
        pin: bool | None = None,
        on_progress: OnProgress | None = None,
        timeout: float | None = None,
    ) -> ModelInfo:
        """Brings a model into memory ahead of need. `keep_alive` and `pin` are for admins."""
        return await Run(
            self._calls.load_model(model, keep_alive, pin, on_progress, timeout)
        ).finish_async()

    async def unload_model(self, model: ModelName, *, timeout: float | None = None) -> list[str]:
        """For admins. Gives the names of the models that were in memory."""
        return await Run(self._calls.unload_model(model, timeout)).finish_async()

    async def delete_model(
        self, model: str, *, force: bool = False, timeout: float | None = None
    ) -> int:
        """For admins. Gives the bytes freed. `force` also removes what other tools downloaded."""
        return await Run(self._calls.delete_model(model, force, timeout)).finish_async()

    async def set_alias(self, alias: Alias, *, timeout: float | None = None) -> Alias:
        """For admins. Creates or replaces an alias, and gives it as it was stored."""
        return await Run(self._calls.set_alias(alias, timeout)).finish_async()

    async def list_aliases(self, *, timeout: float | None = None) -> list[Alias]:
        """By name."""
        return await Run(self._calls.list_aliases(timeout)).finish_async()

    async def delete_alias(self, name: str, *, timeout: float | None = None) -> None:
        """For admins. Sessions that were made with it go on."""
        await Run(self._calls.delete_alias(name, timeout)).finish_async()

    async def get_status(self, *, timeout: float | None = None) -> DaemonStatus:
        """The daemon's version, memory and load."""
        return await Run(self._calls.get_status(timeout)).finish_async()
