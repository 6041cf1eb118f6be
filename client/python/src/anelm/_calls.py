"""Every call as a plan, which client.py and async_client.py run each in its own way."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from anelm import _api, _encode, _generation
from anelm._api import Proto
from anelm._decode import decode
from anelm._model_name import resolve, resolve_plain_path
from anelm._plan import Plan, notify
from anelm._transport import Call, Transport
from anelm.errors import ConnectionLostError, NoDaemonError, SessionNotFoundError, ShuttingDownError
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
    EmbedResult,
    GenerateResult,
    ModelInfo,
    Progress,
    ScoreResult,
    SessionChange,
    SessionInfo,
    SessionKind,
    TokenizeResult,
)
from anelm.tools import ToolLike


@dataclass(frozen=True)
class ClientCalls:
    transport: Transport

    def generate(
        self, model: ModelName, given: Input, options: GenerateOptions
    ) -> Plan[GenerateResult]:
        """Copies its arguments now, though the plan may start later."""
        _encode.check_keywords(options, GenerateOptions)
        options["tools"] = tools = _encode.described(options.get("tools"))
        fields = _encode.reply_options(options)
        fields["input"] = _encode.model_input(given, chat=True, options=options)
        request, functions = _api.request("Generate", **fields), _generation.functions_of(tools)
        return _generation.generate(self.transport, request, model, functions, options)

    def tokenize(
        self,
        model: ModelName,
        given: Input,
        omit_generation_prompt: bool,
        timeout: float | None,
        options: ChatOptions,
    ) -> Plan[TokenizeResult]:
        _encode.check_keywords(options, ChatOptions)
        response = yield from self._about_model(
            "Tokenize",
            model,
            timeout,
            input=_encode.model_input(given, chat=False, options=options),
            omit_generation_prompt=omit_generation_prompt,
        )
        return decode(TokenizeResult, response)

    def detokenize(
        self, model: ModelName, ids: Iterable[int], skip_special_tokens: bool, timeout: float | None
    ) -> Plan[str]:
        fields = {"token_ids": list(ids), "skip_special_tokens": skip_special_tokens}
        return str((yield from self._about_model("Detokenize", model, timeout, **fields)).text)

    def score(
        self,
        model: ModelName,
        continuation: str | Tokens,
        context: Input | None,
        priority: Priority | None,
        no_fallback: bool,
        cache_scope: str,
        timeout: float | None,
    ) -> Plan[ScoreResult]:
        response = yield from self._about_model(
            "Score",
            model,
            timeout,
            continuation=_encode.model_input(continuation, chat=False),
            context=None if context is None else _encode.model_input(context, chat=False),
            priority=_encode.label("priority", priority),
            no_fallback=no_fallback,
            cache_scope=cache_scope,
        )
        return decode(ScoreResult, response)

    def embed(
        self,
        model: ModelName,
        inputs: str | Iterable[str | Tokens],
        dimensions: int | None,
        prompt_name: str,
        truncate: bool,
        priority: Priority | None,
        timeout: float | None,
    ) -> Plan[EmbedResult]:
        listed = [inputs] if isinstance(inputs, str) else inputs
        response = yield from self._about_model(
            "Embed",
            model,
            timeout,
            inputs=[_encode.model_input(each, chat=False) for each in listed],
            dimensions=dimensions,
            prompt_name=prompt_name,
            truncate=truncate,
            priority=_encode.label("priority", priority),
        )
        return decode(EmbedResult, response)

    def create_session(self, model: ModelName, options: SessionOptions) -> Plan["SessionCalls"]:
        _encode.check_keywords(options, SessionOptions)
        options["tools"] = tools = _encode.described(options.get("tools"))
        response = yield from self._about_model(
            "CreateSession",
            model,
            options.get("timeout"),
            name=options.get("name"),
            kind=_encode.label("kind", options.get("kind")),
            messages=_encode.messages(options.get("messages") or (), options.get("system")),
            options=_encode.template_options(options),
            persistent=options.get("persistent"),
            overflow=_encode.label("overflow", options.get("overflow")),
            cache_scope=options.get("cache_scope"),
        )
        return SessionCalls.of(self.transport, response, _generation.functions_of(tools))

    def open_session(
        self, id_or_name: str, model: ModelName, tools: Sequence[ToolLike], timeout: float | None
    ) -> Plan["SessionCalls"]:
        functions = _generation.functions_of(_encode.described(tools))
        expected = yield from resolve(self.transport, model, timeout)
        response = yield from self._unary("GetSession", timeout, session=id_or_name)
        return SessionCalls.of(self.transport, response, functions, expected)

    def list_sessions(self, all_apps: bool, timeout: float | None) -> Plan[list[SessionInfo]]:
        response = yield from self._unary("ListSessions", timeout, all_apps=all_apps)
        return [decode(SessionInfo, session) for session in response.sessions]

    def list_models(self, timeout: float | None) -> Plan[list[ModelInfo]]:
        response = yield from self._unary("ListModels", timeout)
        return [decode(ModelInfo, model) for model in response.models]

    def get_model(self, model: ModelName, timeout: float | None) -> Plan[ModelInfo]:
        return decode(ModelInfo, (yield from self._about_model("GetModel", model, timeout)).model)

    def pull_model(
        self, model: ModelName, on_progress: OnProgress | None, timeout: float | None
    ) -> Plan[ModelInfo]:
        request = _api.request("PullModel", model=resolve_plain_path(model))
        return self._wait_for_model(request, on_progress, timeout)

    def load_model(
        self,
        model: ModelName,
        keep_alive: float | None,
        pin: bool | None,
        on_progress: OnProgress | None,
        timeout: float | None,
    ) -> Plan[ModelInfo]:
        name = yield from resolve(self.transport, model, timeout)
        stay = _encode.duration(keep_alive)
        request = _api.request("LoadModel", model=name, keep_alive=stay, pin=pin)
        return (yield from self._wait_for_model(request, on_progress, timeout))

    def unload_model(self, model: ModelName, timeout: float | None) -> Plan[list[str]]:
        return list((yield from self._about_model("UnloadModel", model, timeout)).models)

    def delete_model(self, model: str, force: bool, timeout: float | None) -> Plan[int]:
        name = resolve_plain_path(model)
        response = yield from self._unary("DeleteModel", timeout, model=name, force=force)
        return int(response.freed_bytes)

    def set_alias(self, alias: Alias, timeout: float | None) -> Plan[Alias]:
        fields = dataclasses.asdict(alias) | {"keep_alive": _encode.duration(alias.keep_alive)}
        for key in ("model", "draft_model"):
            fields[key] = yield from resolve(self.transport, getattr(alias, key), timeout)
        return decode(Alias, (yield from self._unary("SetAlias", timeout, alias=fields)).alias)

    def list_aliases(self, timeout: float | None) -> Plan[list[Alias]]:
        response = yield from self._unary("ListAliases", timeout)
        return [decode(Alias, alias) for alias in response.aliases]

    def delete_alias(self, name: str, timeout: float | None) -> Plan[None]:
        yield from self._unary("DeleteAlias", timeout, name=name)

    def get_status(self, timeout: float | None) -> Plan[DaemonStatus]:
        return decode(DaemonStatus, (yield from self._unary("GetStatus", timeout)))

    def _unary(self, call: str, timeout: float | None, /, **fields: Any) -> Plan[Proto]:
        return self.transport.unary(_api.request(call, **fields), timeout)

    def _about_model(
        self, call: str, model: ModelName, timeout: float | None, /, **fields: Any
    ) -> Plan[Proto]:
        name = yield from resolve(self.transport, model, timeout)
        return (yield from self._unary(call, timeout, model=name, **fields))

    def _wait_for_model(
        self, request: Proto, on_progress: OnProgress | None, timeout: float | None
    ) -> Plan[ModelInfo]:
        with contextlib.closing(Call(self.transport, request, timeout)) as call:
            while True:
                event = yield from call.read(is_last=lambda event: event.HasField("model"))
                if event.HasField("model"):
                    return decode(ModelInfo, event.model)
                if event.HasField("progress"):
                    yield from notify(on_progress, decode(Progress, event.progress))


@dataclass(frozen=True)
class SessionCalls:
    transport: Transport
    info: SessionInfo  # as it was found, without its content
    functions: _generation.Functions
    expected_model: str

    @staticmethod
    def of(
        transport: Transport, response: Proto, functions: _generation.Functions, model: str = ""
    ) -> "SessionCalls":
        info = decode(SessionInfo, response.session, messages=[], token_ids=[])
        return SessionCalls(transport, info, functions, model)

    def send(self, given: Input | None, options: TurnOptions) -> Plan[GenerateResult]:
        _encode.check_keywords(options, TurnOptions)
        fields = _encode.reply_options(options)
        fields["input"] = None if given is None else self._input(given)
        request = _api.request("Generate", session=self.info.id, **fields)
        model = self.expected_model
        return _generation.generate(self.transport, request, model, self.functions, options)

    def interrupt(self, timeout: float | None) -> Plan[bool]:
        return bool((yield from self._unary("InterruptSession", timeout)).interrupted)

    def append(
        self,
        given: Input,
        wait: bool,
        priority: Priority | None,
        request_id: str,
        timeout: float | None,
    ) -> Plan[SessionChange]:
        response = yield from self._unary(
            "AppendSession",
            timeout,
            input=self._input(given),
            wait=wait,
            priority=_encode.label("priority", priority),
            request_id=request_id or self.transport.new_request_id(),
        )
        return decode(SessionChange, response)

    def rewind(self, point: Point, timeout: float | None) -> Plan[SessionInfo]:
        place = _encode.point(point) or {"turns_back": 1}
        response = yield from self._unary("RewindSession", timeout, point=place)
        return decode(SessionInfo, response.session)

    def replace_messages(
        self, first_id: str, last_id: str, messages: Sequence[MessageLike], timeout: float | None
    ) -> Plan[SessionChange]:
        response = yield from self._unary(
            "ReplaceMessages",
            timeout,
            first_message_id=first_id,
            last_message_id=last_id,
            messages=_encode.messages(messages),
        )
        return decode(SessionChange, response, dropped_message_ids=[])

    def fork(
        self, name: str, persistent: bool, model: ModelName, point: Point, timeout: float | None
    ) -> Plan["SessionCalls"]:
        fields = {"name": name, "persistent": persistent, "point": _encode.point(point)}
        model = yield from resolve(self.transport, model, timeout)
        response = yield from self._unary("ForkSession", timeout, model=model, **fields)
        return SessionCalls.of(self.transport, response, self.functions)

    def get(self, timeout: float | None) -> Plan[SessionInfo]:
        return decode(SessionInfo, (yield from self._unary("GetSession", timeout)).session)

    def delete(self, timeout: float | None) -> Plan[None]:
        yield from self._unary("DeleteSession", timeout)

    def leave(self) -> Plan[None]:
        """The end of a `with` block. A session that went with its daemon needs no deleting."""
        gone = (SessionNotFoundError, NoDaemonError, ConnectionLostError, ShuttingDownError)
        if not self.info.persistent:
            with contextlib.suppress(*gone):
                yield from self.delete(None)

    def _input(self, given: Input) -> _encode.Fields:
        return _encode.model_input(given, chat=self.info.kind is not SessionKind.TOKENS)

    def _unary(self, call: str, timeout: float | None, /, **fields: Any) -> Plan[Proto]:
        return self.transport.unary(_api.request(call, session=self.info.id, **fields), timeout)
