"""Every failure of the SDK: one class for each stable reason."""

from typing import ClassVar


class Error(Exception):
    """The message gives the cause and the remedy, and may change: branch on the class.

    `reason` is a name such as "MODEL_NOT_FOUND". One that is newer than this SDK comes as a plain
    Error, with the name that the daemon sent.
    """

    reason: str = "UNKNOWN"
    _classes: ClassVar[dict[str, type["Error"]]] = {}

    def __init_subclass__(cls, *, reason: str | None = None) -> None:
        super().__init_subclass__()
        if reason is not None:
            cls.reason = reason
            Error._classes.setdefault(reason, cls)

    @staticmethod
    def of(reason: str, message: str) -> "Error":
        """An error of the class that has this reason."""
        error = Error._classes.get(reason, Error)(message)
        error.reason = reason
        return error


# The daemon's reasons, as in errors.proto.


class InternalError(Error, reason="INTERNAL"):
    """A fault in the daemon."""


class InvalidRequestError(Error, ValueError, reason="INVALID_REQUEST"):
    """A field is missing, malformed or out of range."""


class EmptyPromptError(Error, reason="EMPTY_PROMPT"):
    """There is nothing to reply to or to score."""


class ContextOverflowError(Error, reason="CONTEXT_OVERFLOW"):
    """The prompt does not fit the model's context. A session is left as it was."""


class LimitExceededError(Error, reason="LIMIT_EXCEEDED"):
    """A limit in the daemon's settings was reached."""


class OutOfMemoryError(Error, reason="OUT_OF_MEMORY"):
    """The model or its KV cache does not fit in the memory allowed."""


class PermissionDeniedError(Error, reason="PERMISSION_DENIED"):
    """The caller or the daemon lacks a right."""


class CancelledError(Error, reason="CANCELLED"):
    """The caller hung up, the request was cancelled, or its session was deleted."""


class ShuttingDownError(Error, reason="SHUTTING_DOWN"):
    """The daemon is stopping."""


class IoFailedError(Error, reason="IO_FAILED"):
    """The daemon could not read or write a file."""


class ModelNotFoundError(Error, reason="MODEL_NOT_FOUND"):
    """No such folder, repository or revision; or it is not cached and cannot be fetched."""


class ModelGatedError(Error, reason="MODEL_GATED"):
    """The Hub wants a token, or an accepted licence."""


class ModelUnsupportedError(Error, reason="MODEL_UNSUPPORTED"):
    """The model uses something that anelm lacks, which the message names."""


class ModelCorruptError(Error, reason="MODEL_CORRUPT"):
    """One of the model's files is cut, malformed or missing."""


class HubUnavailableError(Error, reason="HUB_UNAVAILABLE"):
    """The Hub did not answer. A later try resumes the download."""


class NoChatTemplateError(Error, reason="NO_CHAT_TEMPLATE"):
    """The model has no usable chat template; send raw text."""


class TemplateRejectedError(Error, reason="TEMPLATE_REJECTED"):
    """The model's chat template refused the messages."""


class SessionNotFoundError(Error, reason="SESSION_NOT_FOUND"):
    """The caller has no such session."""


class SessionExistsError(Error, reason="SESSION_EXISTS"):
    """The app has a session of that name."""


class SessionBusyError(Error, reason="SESSION_BUSY"):
    """The session is in the middle of a turn."""


class BackendFailedError(Error, reason="BACKEND_FAILED"):
    """The backend could not compute a step."""


class ModelInUseError(Error, reason="MODEL_IN_USE"):
    """The model cannot be removed while requests use it."""


class ModelNotOursError(Error, reason="MODEL_NOT_OURS"):
    """Another tool downloaded the model's files; ask again with `force`."""


class RequestNotFoundError(Error, reason="REQUEST_NOT_FOUND"):
    """The caller has no such request in flight."""


class MessageNotFoundError(Error, reason="MESSAGE_NOT_FOUND"):
    """The session has no such message."""


class StoreCorruptError(Error, reason="STORE_CORRUPT"):
    """What the daemon stored cannot be read."""


class InvalidConstraintError(Error, reason="INVALID_CONSTRAINT"):
    """A schema, pattern or grammar is malformed, or cannot be enforced."""


class CapabilityMissingError(Error, reason="CAPABILITY_MISSING"):
    """This model cannot do what was asked, such as call tools or embed."""


# The SDK's own.


class NoDaemonError(Error, ConnectionError, reason="NO_DAEMON"):
    """No socket accepted a connection. Nothing was sent."""


class UntrustedSocketError(Error, reason="UNTRUSTED_SOCKET"):
    """The server is not this user, root or the service account. Nothing was sent."""


class ConnectionLostError(Error, ConnectionError, reason="CONNECTION_LOST"):
    """The daemon went away during the call, which may or may not have taken effect."""


class DeadlineExceededError(Error, TimeoutError, reason="DEADLINE_EXCEEDED"):
    """The call's timeout passed."""


class UnimplementedError(Error, reason="UNIMPLEMENTED"):
    """The daemon is too old for this call."""


class IncompleteOutputError(Error, reason="INCOMPLETE_OUTPUT"):
    """A typed reply ended before it was whole."""


class InvalidOutputError(Error, reason="INVALID_OUTPUT"):
    """A typed reply is whole, but the type's validators refused it."""


class ToolRoundsExceededError(Error, reason="TOOL_ROUNDS_EXCEEDED"):
    """The model still called tools when the tool loop had used all of its rounds."""
